//! One tab of a headless Chromium, driven over the DevTools protocol on a pair of pipes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::eventually;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(120);
/// It resolves no name, so it reaches nothing but loopback.
const FLAGS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    "--remote-debugging-pipe",
];

pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    last_id: u64,
    tab: Option<Value>,
    /// Uncaught exceptions, and what a page's content security policy has blocked.
    pub faults: Vec<String>,
    home: TempDir,
}

impl Browser {
    /// With a profile of its own, and a window of 1280 by 800.
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .args(FLAGS)
            .arg(format!(
                "--user-data-dir={}",
                home.path().join("profile").display()
            ))
            .env("HOME", home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log")).unwrap())
            .spawn()
            .expect("starting Chromium");
        let commands = process.stdin.take().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(serde_json::from_slice(&it).unwrap()))
        });
        let mut browser = Self {
            process,
            commands,
            messages,
            last_id: 0,
            tab: None,
            faults: Vec::new(),
            home,
        };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attach = json!({"targetId": target, "flatten": true});
        browser.tab = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        browser.resize(1280, 800);
        browser
    }

    fn attempt(&mut self, method: &str, parameters: Value) -> Result<Value, String> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        self.tab
            .iter()
            .for_each(|tab| command["sessionId"] = tab.clone());
        let log = || fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
        self.commands
            .write_all(format!("{command}\0").as_bytes())
            .unwrap_or_else(|_| panic!("{}", log()));
        loop {
            let mut message = self
                .messages
                .recv_timeout(DEADLINE)
                .unwrap_or_else(|_| panic!("{method}: {}", log()));
            if message["id"] == self.last_id {
                return message
                    .get("error")
                    .map(Value::to_string)
                    .map_or(Ok(message["result"].take()), Err);
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.faults.push(message["params"].to_string());
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.attempt(method, parameters).unwrap()
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url.trim()}));
    }

    fn try_eval(&mut self, script: &str) -> Result<Value, String> {
        let parameters = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.attempt("Runtime.evaluate", parameters)?;
        reply
            .get("exceptionDetails")
            .map(Value::to_string)
            .map_or(Ok(reply["result"]["value"].take()), Err)
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        self.try_eval(script).unwrap()
    }

    /// Waits until `condition` is `true`.
    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(condition, DEADLINE, || match self.try_eval(condition)? {
            Value::Bool(true) => Ok(()),
            _ => Err(format!(
                "{}\n{:?}",
                self.try_eval("document.body.innerText")?,
                self.faults
            )),
        });
    }

    /// Waits until one element that `selector` matches shows all of `words`.
    #[track_caller]
    pub fn until_shown(&mut self, selector: &str, words: &[&str]) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!(
            "[...document.querySelectorAll({selector})]\
             .some((it) => {words}.every((word) => (it.innerText ?? it.textContent).includes(word)))"
        ));
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!(
            "document.querySelectorAll({}).length",
            json!(selector)
        ))
        .as_u64()
        .unwrap()
    }

    /// With the mouse, once there is such an element.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        self.until(&format!("{element} !== null"));
        let middle = self.eval(&format!(
            "{{ {element}.scrollIntoView({{block: 'center'}}); const box = {element}.getClientRects()[0];
               [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// With the Enter key, which cannot miss an element that moves.
    #[track_caller]
    pub fn activate(&mut self, selector: &str) {
        self.until(&format!(
            "{{ const it = document.querySelector({}); it?.focus(); !!it }}",
            json!(selector)
        ));
        self.press("Enter");
    }

    /// `Tab`, `Enter`, `Escape`, or one character.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            letter => (0, letter),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses Tab until such an element has the focus, and gives how often.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) -> usize {
        let has_focus = format!("document.activeElement.matches({})", json!(selector));
        let presses = (1..200).find(|_| {
            self.press("Tab");
            self.eval(&has_focus) == true
        });
        presses.expect(selector)
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// What the system asks for: `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", features);
    }

    /// Saves the whole page as `NAME.png`, if `ADM_SCREENSHOTS` names a folder.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("ADM_SCREENSHOTS") else {
            return;
        };
        let clip = self.eval(
            "({x: 0, y: 0, scale: 1, width: innerWidth, height: Math.max(innerHeight, document.body.scrollHeight)})",
        );
        let shot = self.call(
            "Page.captureScreenshot",
            json!({"clip": clip, "captureBeyondViewport": true}),
        );
        let png = BASE64_STANDARD
            .decode(shot["data"].as_str().unwrap())
            .unwrap();
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(Path::new(&folder).join(format!("{name}.png")), png))
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, it ends its other processes and stops writing to its profile.
        let is_asked = self
            .commands
            .write_all(b"{\"id\": 0, \"method\": \"Browser.close\"}\0")
            .is_ok();
        while is_asked && self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
