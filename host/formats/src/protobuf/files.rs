//! Parses a schema's files and links them. An import is a reference or a bundled file, and is never opened.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::uninterpreted_option::NamePart;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, MessageOptions,
    UninterpretedOption,
};

use super::bundled;
use super::outline::Outline;
use crate::error::quoted;
use crate::format::Reference;
use crate::json::without_bom;
use crate::limits::MAX_NAME_BYTES;

/// The name of the schema's own file, which no import is likely to have.
const ROOT: &str = "(schema)";

/// The linker searches all of a file's places for each error, so the errors of a larger file name no line.
const MAX_LOCATED_BYTES: usize = 64 << 10;

const NO_EDITIONS: &str = "Protobuf editions are not supported; use syntax = \"proto3\" or \"proto2\"";

pub(super) fn link(text: &str, references: &[Reference]) -> Result<(DescriptorPool, Outline), String> {
    let mut pool = DescriptorPool::new();
    // The well-known types have JSON forms that rely on their fields, so no reference may redefine them.
    for Reference { name, text } in references.iter().filter(|reference| bundled::standard(&reference.name).is_none()) {
        let added = parse(name, text).and_then(|(file, _)| add(file, &mut pool));
        added.map_err(|problem| format!("in the reference {}: {problem}", quoted(name)))?;
    }
    let (file, counts_entries) = parse(ROOT, text)?;
    let outline = Outline::of(&file, counts_entries);
    add(file, &mut pool)?;
    Ok((pool, outline))
}

/// Gives the file, and whether the schema spells out the messages that stand for the entries of its maps.
fn parse(name: &str, text: &str) -> Result<(FileDescriptorProto, bool), String> {
    let text = without_bom(text);
    let (mut file, counts_entries) = match STANDARD.decode(text.split_ascii_whitespace().collect::<String>()) {
        Ok(bytes) if !bytes.is_empty() => {
            let file = FileDescriptorProto::decode(&*bytes);
            (file.map_err(|_| "it is neither a .proto file nor a FileDescriptorProto in base64")?, true)
        }
        _ => {
            let file = parse_source(name, text)?;
            let has_map_fields = has_entries(&file.message_type);
            (file, !has_map_fields)
        }
    };
    // prost-reflect panics on a syntax that it does not know.
    match file.syntax() {
        "" => file.syntax = None,
        "proto2" | "proto3" => {}
        "editions" => return Err(NO_EDITIONS.into()),
        other => return Err(format!("the syntax {} is not known", quoted(other))),
    }
    if text.len() > MAX_LOCATED_BYTES {
        file.source_code_info = None;
    }
    file.name = Some(name.into());
    file.options = None;
    file.service.clear();
    let scope = file.package().len();
    if scope > MAX_NAME_BYTES {
        return Err(too_long(file.package()));
    }
    simplify(scope, &mut file.message_type, &mut file.enum_type, &mut file.extension)?;
    Ok((file, counts_entries))
}

fn parse_source(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    protox::file::File::from_source(name, text).map(Into::into).map_err(|error| {
        if error.to_string().ends_with("found 'edition'") {
            return NO_EDITIONS.into();
        }
        // Only the debug form has the place, as `name:line:column: problem`.
        let described = format!("{error:?}");
        match described.strip_prefix(name).and_then(|rest| rest.strip_prefix(':')?.split_once(':')) {
            Some((line, rest)) => format!("line {line}, column {rest}"),
            None => described,
        }
    })
}

fn has_entries(messages: &[DescriptorProto]) -> bool {
    let is_entry = |message: &DescriptorProto| message.options.as_ref().is_some_and(MessageOptions::map_entry);
    messages.iter().any(|message| is_entry(message) || has_entries(&message.nested_type))
}

fn add(file: FileDescriptorProto, pool: &mut DescriptorPool) -> Result<(), String> {
    for path in &file.dependency {
        if pool.get_file_by_name(path).is_some() {
            continue;
        }
        let import = match (bundled::standard(path), bundled::common(path)) {
            (Some(standard), _) => standard,
            (_, Some(text)) => parse_source(path, &text)?,
            _ => return Err(format!("the import {} is not among its references, and is not built in", quoted(path))),
        };
        add(import, pool)?;
    }
    pool.add_file_descriptor_proto(file).map_err(|error| match error.line() {
        Some(line) => format!("line {}: {error}", line + 1),
        None => error.to_string(),
    })
}

/// Drops the options that have no bearing on the bytes. Linking them would need their declarations, which registries
/// do not insist on, and would recurse as deeply as their values nest.
fn simplify(
    scope: usize,
    messages: &mut [DescriptorProto],
    enums: &mut [EnumDescriptorProto],
    extensions: &mut [FieldDescriptorProto],
) -> Result<(), String> {
    extensions.iter_mut().for_each(simplify_field);
    for symbols in enums {
        symbols.value.iter_mut().for_each(|value| value.options = None);
        let options = symbols.options.get_or_insert_default();
        options.allow_alias = take_flag(&mut options.uninterpreted_option, "allow_alias").or(options.allow_alias);
    }
    for message in messages {
        // Each field's full name repeats that of its message.
        let scope = scope + 1 + message.name().len();
        if scope > MAX_NAME_BYTES {
            return Err(too_long(message.name()));
        }
        message.field.iter_mut().for_each(simplify_field);
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.extension_range.iter_mut().for_each(|range| range.options = None);
        let options = message.options.get_or_insert_default();
        options.map_entry = take_flag(&mut options.uninterpreted_option, "map_entry").or(options.map_entry);
        simplify(scope, &mut message.nested_type, &mut message.enum_type, &mut message.extension)?;
    }
    Ok(())
}

fn simplify_field(field: &mut FieldDescriptorProto) {
    let Some(mut options) = field.options.take() else { return };
    if let Some(packed) = take_flag(&mut options.uninterpreted_option, "packed").or(options.packed) {
        field.options.get_or_insert_default().packed = Some(packed);
    }
}

/// Empties a list of options, and gives the value of one of Protobuf's own flags.
fn take_flag(options: &mut Vec<UninterpretedOption>, flag: &str) -> Option<bool> {
    let name = [NamePart { name_part: flag.into(), is_extension: false }];
    options.drain(..).find(|option| option.name == name).map(|option| option.identifier_value() == "true")
}

fn too_long(name: &str) -> String {
    format!("the full name of {} is longer than {MAX_NAME_BYTES} bytes", quoted(name))
}
