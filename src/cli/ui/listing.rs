//! The table of `list`.

use super::console::Console;

/// A row of the table.
pub type Cells = [String; 9];

/// Each row comes with its host.
pub fn print_rows(rows: &[(&str, &Cells)], shows_hosts: bool, console: &Console) {
    let heading = ["PID", "NSPID", "USER", "RANK", "JOB", "STATE", "RECORD", "ROCM", "TITLE"].map(String::from);
    let mut table: Vec<Vec<&str>> = Vec::new();
    for (host, cells) in rows.first().map(|_| ("HOST", &heading)).iter().chain(rows) {
        table.push(shows_hosts.then_some(*host).into_iter().chain(cells.iter().map(String::as_str)).collect());
    }
    let width = |column: usize| table.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    // The last column is not padded.
    for (title, cells) in table.iter().filter_map(|row| row.split_last()) {
        let pad = |(cell, width): (&&str, &usize)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()));
        console.out(format_args!("{}{title}", cells.iter().zip(&widths).map(pad).collect::<String>()));
    }
}
