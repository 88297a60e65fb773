//! Chromium, driven through WebDriver.

use std::path::Path;

use serde_json::{Value, json};

use super::{Service, free_port, http, wait_until};

pub struct Browser {
    session: String,
    _driver: Service,
}

impl Browser {
    pub fn start() -> Browser {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        let home = folder.path().to_owned();
        let driver =
            Service::start(folder, &[("HOME", &home), ("TMPDIR", &home)], &["chromedriver", &format!("--port={port}")]);
        wait_until("chromedriver listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        // No name resolves, so the browser is offline, and cannot call its makers either.
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut browser = Browser { session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let mut answer: Value =
            http().post(format!("{}{path}", self.session)).json(&body).send().unwrap().json().unwrap();
        assert!(answer["value"].get("error").is_none(), "{path}: {answer}");
        answer["value"].take()
    }

    pub fn open(&self, file: &Path) {
        self.post("/url", json!({ "url": reqwest::Url::from_file_path(file).unwrap().as_str() }));
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The text of each element that matches and can be seen.
    pub fn visible(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(
            self.value(&format!("{all}.filter(e => e.checkVisibility()).map(e => e.textContent.trim())")),
        )
        .unwrap()
    }

    /// `action` is `click`, or `value` to type.
    #[track_caller]
    pub fn act(&self, selector: &str, action: &str, text: &str) {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), json!({ "text": text }));
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let command = |name: &str, params| {
            self.post("/goog/cdp/execute", json!({ "cmd": format!("Emulation.{name}"), "params": params }))
        };
        command(
            "setDeviceMetricsOverride",
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
        );
        command("setEmulatedMedia", json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }));
    }

    /// Errors of scripts, refusals by the page's policy, and requests that failed.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http().delete(&self.session).send();
    }
}
