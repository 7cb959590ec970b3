//! The commands that go through a running server.

use clap::{Args, Subcommand};

use super::client::{Client, Connection, Failure};
use super::export::Export;
use super::import::Import;
use super::key::KeyCommand;
use super::link::LinkCommand;

#[derive(Subcommand)]
pub enum Remote {
    /// Make, show, change and delete links
    #[command(after_help = Failure::EXIT_CODES)]
    Link {
        #[command(subcommand)]
        command: LinkCommand,
        #[command(flatten)]
        shared: Shared,
    },
    /// Make, list and revoke API keys
    #[command(after_help = Failure::EXIT_CODES)]
    Key {
        #[command(subcommand)]
        command: KeyCommand,
        #[command(flatten)]
        shared: Shared,
    },
    /// Bring links in from a file of Hopwire, Bitly, Shlink, YOURLS, Dub, Kutt or your own
    Import {
        #[command(flatten)]
        command: Import,
        #[command(flatten)]
        shared: Shared,
    },
    /// Write out every link with all its fields
    Export {
        #[command(flatten)]
        command: Export,
        #[command(flatten)]
        shared: Shared,
    },
}

#[derive(Args)]
pub struct Shared {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Shared {
    fn run(&self, command: impl FnOnce(&Client, bool) -> anyhow::Result<()>) -> anyhow::Result<()> {
        command(&self.connection.open()?, self.json)
    }
}

impl Remote {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Link { command, shared } => shared.run(|client, json| command.run(client, json)),
            Self::Key { command, shared } => shared.run(|client, json| command.run(client, json)),
            Self::Import { command, shared } => {
                shared.run(|client, json| command.run(client, json))
            }
            Self::Export { command, shared } => {
                shared.run(|client, json| command.run(client, json))
            }
        }
    }
}
