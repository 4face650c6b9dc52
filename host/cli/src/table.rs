//! Rows of text in aligned columns.

use spouthost::escape_invisible;

pub(crate) struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

/// A column's title, and the side that its cells keep to.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    Left(&'static str),
    Right(&'static str),
}

impl Table {
    pub(crate) fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let columns = Vec::from_iter(columns);
        let titles = columns.iter().map(|&(Column::Left(title) | Column::Right(title))| title.to_owned()).collect();
        Self { columns, rows: vec![titles] }
    }

    /// Adds a row, which has a cell for each column. Cells may hold any text.
    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| escape_invisible(&cell)).collect());
    }

    /// The titles and the rows, with no line break after the last.
    pub(crate) fn render(&self) -> String {
        let widths: Vec<_> = (0..self.columns.len()).map(|column| self.width(column)).collect();
        let lines: Vec<_> = self.rows.iter().map(|row| self.line(row, &widths)).collect();
        lines.join("\n")
    }

    fn width(&self, column: usize) -> usize {
        self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    }

    fn line(&self, row: &[String], widths: &[usize]) -> String {
        let mut line = String::new();
        for ((cell, column), width) in row.iter().zip(&self.columns).zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            line += &match column {
                Column::Left(_) => format!("{cell}{padding}  "),
                Column::Right(_) => format!("{padding}{cell}  "),
            };
        }
        line.trim_end().to_owned()
    }
}

/// A cell for a number that may be unknown.
pub(crate) fn number(number: Option<impl ToString>) -> String {
    number.map_or_else(|| "-".into(), |number| number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_stays_text() {
        let mut table = Table::new([Column::Left("TOPIC"), Column::Right("LAG"), Column::Left("")]);
        table.push(["café".into(), number(Some(1234)), "a\nb".into()]);
        table.push(["orders".into(), number(None::<u64>), String::new()]);
        assert_eq!(table.render(), "TOPIC    LAG\ncafé    1234  a\\nb\norders     -");
    }
}
