//! The man page, which is made from the definitions of the flags.

use std::io::Write;

use clap::CommandFactory;
use clap_mangen::Man;

use super::flags::Cli;
use crate::runtime::error::Result;

/// One page, with a section for the options of each subcommand.
pub fn page() -> Result<Vec<u8>> {
    let command = Cli::command().disable_help_subcommand(true);
    let top = Man::new(command.clone());
    let mut page = Vec::new();
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_description_section(&mut page)?;
    top.render_options_section(&mut page)?;
    for subcommand in command.get_subcommands() {
        // The options of `fit` are those of the command itself, which are above.
        if subcommand.get_name() != "fit" {
            add_section(subcommand, &mut page)?;
        }
    }
    top.render_extra_section(&mut page)?;
    Ok(page)
}

fn add_section(subcommand: &clap::Command, page: &mut Vec<u8>) -> Result<()> {
    writeln!(page, ".SH \"RIDGE-STREAM {}\"", subcommand.get_name().to_uppercase())?;
    writeln!(page, "{}", subcommand.get_about().unwrap_or_default())?;
    let mut options = Vec::new();
    Man::new(subcommand.clone()).render_options_section(&mut options)?;
    // The headings of its groups of options become subheadings.
    page.extend(String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ").bytes());
    Ok(())
}
