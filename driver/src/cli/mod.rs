//! The command line.

mod blame;
mod compare;
mod compile;
mod console;
mod expected;
mod explore;
mod flags;
mod fuzz;
mod input;
mod list;
mod opt;
mod origin;
mod prove;
mod reduce;
mod run;
mod watcher;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ColorChoice, CommandFactory, FromArgMatches, Parser, Subcommand};
use keelback_ir::{Diagnostic, Result};

use self::console::Console;
use crate::Compiler;

/// The category of an error in the command's own words, for which the exit status is 2.
const USAGE: &str = "usage";
/// The category of an error that stands for others that have been shown.
const REPORTED: &str = "reported";

/// Compiles and runs GPU kernels written in Python, and runs passes on their IR.
#[derive(Parser)]
#[command(name = "keelback", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to colour diagnostics and diffs
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 900)]
    color: ColorChoice,
    /// Add the passes of this Python file, each at its place and with its flag
    #[arg(long, global = true, value_name = "PASSES.py", display_order = 899)]
    load: Vec<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a kernel to PTX, or to any stage on the way
    Compile(compile::Arguments),
    /// Run a kernel on .npy files and numbers
    Run(run::Arguments),
    /// Run passes on IR text or on a Python file
    Opt(opt::Arguments),
    /// Write a page that shows the source, the IR after every pass, and the history of each value
    Explore(explore::Arguments),
    /// Find the pass and the rewrite that change a kernel's results
    Blame(blame::Arguments),
    /// Ask a solver whether each rewrite on these files is right for all inputs
    Prove(prove::Arguments),
    /// Compare time, registers and instructions with and without a pass
    Compare(compare::Arguments),
    /// Try random kernels until one shows a wrong rewrite
    Fuzz(fuzz::Arguments),
    /// Shrink IR for as long as a command succeeds on it
    Reduce(reduce::Arguments),
    /// List the passes and each target's default pipeline
    Passes {
        /// Write the full reference, as Markdown
        #[arg(long)]
        markdown: bool,
    },
    /// Write the reference of all ops and types, as Markdown
    Dialects,
    /// Show what was found of the driver, the GPUs and CUDA's files, and how to get what is missing
    Doctor,
    /// Compile kernels for the Python program whose KEELBACK_COMPILER names this file, which starts it
    Serve,
}

pub(crate) fn run(compiler: &Compiler, arguments: Vec<OsString>) -> u8 {
    let command = Cli::command().mut_subcommand("opt", |opt| opt::add_pass_flags(opt, compiler));
    let program = arguments.first().and_then(|path| std::path::Path::new(path).file_name()?.to_str());
    let loads = files_to_load(&arguments).into_iter().map(|file| format!(" --load {}", shell_word(&file)));
    let program = program.unwrap_or("keelback").to_owned() + &loads.collect::<String>();
    let arguments = with_double_dashes(&command, arguments);
    let parsed =
        command.try_get_matches_from(arguments).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let console = Console::new(cli.color);
    let outcome = match cli.command {
        _ if !cli.load.is_empty() && !compiler.has_loaded => usage(Err(Diagnostic::plain(
            "--load runs Python, which only the `keelback` command of the Python package can",
        ))),
        Command::Compile(arguments) => compile::run(compiler, &console, &arguments),
        Command::Run(arguments) => run::run(compiler, &console, &arguments),
        Command::Opt(arguments) => {
            opt::run(compiler, &console, &arguments, matches.subcommand_matches("opt").unwrap_or(&matches))
        }
        Command::Explore(arguments) => explore::run(compiler, &console, &arguments),
        Command::Blame(arguments) => blame::run(compiler, &console, &arguments, &program),
        Command::Prove(arguments) => prove::run(compiler, &console, &arguments),
        Command::Compare(arguments) => compare::run(compiler, &console, &arguments),
        Command::Fuzz(arguments) => fuzz::run(compiler, &console, &arguments, &program),
        Command::Reduce(arguments) => reduce::run(compiler, &console, &arguments),
        Command::Passes { markdown: true } => {
            console::write_output(None, crate::reference::passes(compiler).as_bytes())
        }
        Command::Passes { markdown: false } => console::write_output(None, list::passes(compiler).as_bytes()),
        Command::Dialects => console::write_output(None, crate::reference::dialects(compiler).as_bytes()),
        Command::Serve => crate::jit::outside::serve(compiler),
        Command::Doctor => console::write_output(None, list::doctor().as_bytes()),
    };
    let Err(error) = outcome else { return 0 };
    if error.category() != Some(REPORTED) {
        console.report(&error);
    }
    if error.category() == Some(USAGE) { 2 } else { 1 }
}

/// They are needed before the arguments can be parsed, as their passes add flags.
pub(crate) fn files_to_load(arguments: &[OsString]) -> Vec<PathBuf> {
    let (mut words, mut files) = (arguments.iter().skip(1).take_while(|word| *word != "--"), vec![]);
    while let Some(word) = words.next() {
        match word.to_str().and_then(|word| word.strip_prefix("--load").or(word.strip_prefix("-load"))) {
            Some("") => files.extend(words.next().map(PathBuf::from)),
            Some(rest) => files.extend(rest.strip_prefix('=').map(PathBuf::from)),
            None => {}
        }
    }
    files
}

/// The file as a command that runs in any folder names it.
fn shell_word(file: &std::path::Path) -> String {
    let path = std::path::absolute(file).unwrap_or_else(|_| file.into());
    format!("'{}'", path.display().to_string().replace('\'', "'\\''"))
}

/// LLVM's tools take `-cse` for `--cse`, and lit tests are full of that spelling.
fn with_double_dashes(command: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let Some(subcommand) = arguments.iter().skip(1).find_map(|word| command.find_subcommand(word)) else {
        return arguments;
    };
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
        let name = argument.to_str().and_then(|word| word.strip_prefix('-')?.split('=').next());
        // A long name that is mistyped gets a suggestion this way. `-oFILE` stays as it is.
        let is_long = |name: &str| {
            let is_known = subcommand.get_arguments().any(|flag| flag.get_long() == Some(name));
            let is_short = |letter| subcommand.get_arguments().any(|flag| flag.get_short() == Some(letter));
            is_known || name.len() > 3 && name.starts_with(|first: char| first.is_ascii_lowercase() && !is_short(first))
        };
        if name.is_some_and(is_long) {
            *argument = OsString::from_iter(["-".into(), argument.clone()]);
        }
    }
    arguments
}

fn usage<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| error.with_category(USAGE))
}

fn already_reported() -> Diagnostic {
    Diagnostic::plain("").with_category(REPORTED)
}
