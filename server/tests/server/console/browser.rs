//! Headless Chromium, driven over WebDriver.

use hopwire_rigs::{ChromeDriver, Options, program, wait_until};

use crate::support::*;

pub const ENTER: &str = "\u{e007}";
/// Not that of any machine that runs the tests, and with an odd offset.
pub const ZONE: &str = "Asia/Kathmandu";

pub struct Browser {
    driver: ChromeDriver,
    session: String,
    origin: String,
}

impl Browser {
    pub fn on(server: &Server) -> Self {
        let mut flags = vec![
            "--headless",
            "--window-size=1280,1600",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            // Browsers keep a page for Back only at times, and the fresh load is the harder case.
            "--disable-back-forward-cache",
            // Whatever a page leads to, nothing leaves this machine.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
        ];
        // Its sandbox does not run as root.
        flags.extend(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let driver = ChromeDriver::start_with(&Options::new().env("TZ", ZONE));
        let mut browser = Self {
            driver,
            session: "/session".into(),
            origin: server.url(),
        };
        let prefs = json!({"download.default_directory": server.folder()});
        let capabilities = json!({
            "goog:chromeOptions": {"binary": program("chromium"), "args": flags, "prefs": prefs},
            "goog:loggingPrefs": {"browser": "WARNING"},
            "timeouts": {"implicit": 20_000},
        });
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn signed_in(server: &Server) -> Self {
        let browser = Self::on(server);
        browser.open("/admin");
        browser.enter("[name=key]", server.admin_key());
        browser
    }

    fn send(&self, command: &str, body: Value) -> Response {
        let mut connection = Connection::open(self.driver.address()).unwrap();
        let path = format!("{}{command}", self.session);
        connection
            .request(
                "POST",
                &path,
                &[("Host", "localhost")],
                body.to_string().as_bytes(),
            )
            .unwrap()
    }

    #[track_caller]
    fn call(&self, command: &str, body: Value) -> Value {
        self.send(command, body).json(200)["value"].take()
    }

    #[track_caller]
    fn on_element(&self, selector: &str, command: &str, body: Value) {
        let found = self.call(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.call(&format!("/element/{id}/{command}"), body);
    }

    #[track_caller]
    pub fn open(&self, path: &str) {
        self.call("/url", json!({"url": format!("{}{path}", self.origin)}));
    }

    #[track_caller]
    pub fn value_of(&self, expression: &str) -> Value {
        self.call(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let script = json!({"script": format!("return Boolean({condition})"), "args": []});
        // While a page loads, the call may fail.
        wait_until(condition, || {
            self.send("/execute/sync", script.clone()).text() == r#"{"value":true}"#
        });
    }

    #[track_caller]
    pub fn expect(&self, selector: &str, words: &str) {
        self.wait_for(&format!(
            "document.querySelector({selector:?})?.innerText.includes({words:?})"
        ));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.on_element(selector, "click", json!({}));
    }

    /// Types after what is there. For a file's field, `text` is a path.
    #[track_caller]
    pub fn write(&self, selector: &str, text: &str) {
        self.on_element(selector, "value", json!({"text": text}));
    }

    #[track_caller]
    fn load_by(&self, action: impl FnOnce()) {
        self.value_of("window.isOld = true");
        action();
        self.wait_for("!window.isOld && document.readyState == 'complete'");
    }

    /// Clicks, and waits for the next page.
    #[track_caller]
    pub fn follow(&self, selector: &str) {
        self.load_by(|| self.click(selector));
    }

    /// Types, presses Enter, and waits for the next page.
    #[track_caller]
    pub fn enter(&self, selector: &str, text: &str) {
        self.load_by(|| self.write(selector, &format!("{text}{ENTER}")));
    }

    #[track_caller]
    pub fn back(&self) {
        self.load_by(|| drop(self.call("/back", json!({}))));
    }

    #[track_caller]
    pub fn reload(&self) {
        self.load_by(|| drop(self.call("/refresh", json!({}))));
    }

    /// For a field that takes no typing, such as a time's, or to replace what is there.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.value_of(&format!(
            "document.querySelector({selector:?}).value = {text:?}"
        ));
    }

    pub fn clipboard(&self) -> Value {
        self.call(
            "/permissions",
            json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"}),
        );
        self.value_of("navigator.clipboard.readText()")
    }

    /// Chromium logs each page that comes with an error's status, so those are named.
    #[track_caller]
    pub fn assert_no_errors(&self, refusals: &[u16]) {
        let log = self.call("/se/log", json!({"type": "browser"}));
        let messages = Vec::from_iter(
            log.as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["message"].as_str().unwrap()),
        );
        // The visitor's pages name no icon, to stay small.
        let messages = Vec::from_iter(
            messages
                .into_iter()
                .filter(|message| !message.contains("/favicon.ico")),
        );
        let is_refusal =
            |(message, status): (&&str, &u16)| message.contains(&format!("status of {status}"));
        assert!(
            messages.len() == refusals.len() && messages.iter().zip(refusals).all(is_refusal),
            "{messages:#?}"
        );
    }
}
