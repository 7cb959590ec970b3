//! A throwaway ChromeDriver. The browsers that it starts end with it.

use crate::folder::Folder;
use crate::port::ask;
use crate::programs::program;
use crate::service::{Recipe, deref_to_service};
use crate::{Options, Port, Service};

/// It speaks WebDriver over HTTP at its address.
pub struct ChromeDriver {
    service: Service,
}

deref_to_service!(ChromeDriver);

impl ChromeDriver {
    pub fn start_with(options: &Options) -> Self {
        let (port, folder) = (Port::reserve(), Folder::new("chromedriver"));
        let recipe = Recipe {
            name: "ChromeDriver",
            program: program("chromedriver"),
            base: Options::new()
                .args([format!("--port={}", port.number())])
                .env("HOME", folder.path())
                .env("TMPDIR", folder.path()),
            folder,
            port,
            is_ready: |driver| {
                let request = b"GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n";
                ask(driver.address(), request) == Some(*b"HTTP/1.1 200")
            },
        };
        Self {
            service: Service::start(recipe, options),
        }
    }
}
