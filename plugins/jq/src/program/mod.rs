//! Compiles a program, and runs it.

mod mistake;
mod syntax;

use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{Arena, File, Lexer, Loader, Parser};
use jaq_core::{Compiler, Ctx, Filter, Vars};

use crate::library::{self, Data};
use crate::value::{Error, Value};
use crate::variables::{Scope, VARIABLES, Variable};
use mistake::Mistake;

/// jaq takes a syntax tree only as a definition, so the program becomes one of this name.
const MAIN: &str = "_program";

pub(crate) struct Program {
    /// What it is for, such as `key`.
    name: &'static str,
    filter: Filter<Data>,
    variables: Vec<&'static Variable>,
    reads_input: bool,
}

impl Program {
    pub(crate) fn compile(name: &'static str, code: &str) -> Result<Self, String> {
        let code = code.trim_start_matches('\u{feff}');
        let describe = |mistake: Mistake<'_>| format!("the jq program `{name}`, {}", mistake.describe(code));
        Self::build(name, code, &Arena::default()).map_err(describe)
    }

    fn build<'s>(name: &'static str, code: &'s str, arena: &'s Arena) -> Result<Self, Mistake<'s>> {
        let tokens = Lexer::new(code).lex().map_err(|errors| Mistake::of_lexer(&errors[0]))?;
        mistake::refuse_modules(&tokens)?;
        let mut body = Parser::new(&tokens).parse(Parser::term).map_err(|errors| Mistake::of_parser(&errors[0]))?;
        mistake::check_patterns(&mut body)?;
        let reads_input = syntax::reads_input(&mut body);
        let mut named = Vec::new();
        syntax::visit(&mut body, &mut |term| {
            if let Term::Var(variable) = term {
                named.push(*variable);
            }
        });
        let variables: Vec<_> = VARIABLES.iter().filter(|variable| named.contains(&variable.name)).collect();

        let mut definitions: Vec<Def<&str>> = library::definitions();
        definitions.push(Def { name: MAIN, args: Vec::new(), body });
        for definition in &mut definitions {
            syntax::visit(&mut definition.body, &mut syntax::assign_by_path);
            syntax::visit(&mut definition.body, &mut syntax::build_objects_in_place);
        }
        let modules = Loader::new(definitions).load(arena, File { code: MAIN, path: () });
        let compiler = Compiler::default()
            .with_funs(library::natives())
            .with_global_vars(variables.iter().map(|variable| variable.name));
        let filter = compiler.compile(modules.expect("a name is a program")).map_err(|errors| {
            let (name, undefined) = &errors[0].1[0];
            Mistake::of_name(name, undefined)
        })?;
        Ok(Self { name, filter, variables, reads_input })
    }

    /// Whether the program names `variable`, such as `$key`.
    pub(crate) fn names(&self, variable: &str) -> bool {
        self.variables.iter().any(|named| named.name == variable)
    }

    /// Whether its outputs may depend on its input.
    pub(crate) fn reads_input(&self) -> bool {
        self.reads_input
    }

    pub(crate) fn run(
        &self,
        input: Value,
        scope: &Scope<'_>,
    ) -> Result<impl Iterator<Item = Result<Value, String>>, String> {
        let variables = self.variables.iter().map(|variable| (variable.build)(scope));
        let context = Ctx::<Data>::new(&self.filter.lut, Vars::new(variables.collect::<Result<Vec<_>, _>>()?));
        let outputs = self.filter.id.run((context, input));
        Ok(outputs.map(|output| jaq_core::unwrap_valr(output).map_err(|error| self.failed(error))))
    }

    /// Only an error that is a string is shown. Any other is likely to be a part of the record.
    pub(crate) fn failed(&self, error: Error) -> String {
        match error.into_val() {
            Value::String(reason) => self.says(&format!("failed: {}", &*reason)),
            other => self.says(&format!("failed with {other} as its error")),
        }
    }

    /// A sentence about this program.
    pub(crate) fn says(&self, what: &str) -> String {
        format!("the jq program `{}` {what}", self.name)
    }
}
