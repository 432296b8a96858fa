//! The web page, in Chromium.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use adm_controllers::plan::Plan;
use adm_controllers::report::status::Status;
use adm_controllers::report::view::{self, Overview, Usage};
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::Observed;
use adm_controllers::state::world::World;
use adm_rig::{Browser, eventually};
use serde_json::{Value as Json, json};

use crate::http::call;
use crate::office::{ADA, BO, CLUSTER, DEADLINE, Office, ROOT, assert_says};

const POLICY: &str = "services: {read: 'ada,bo,ci', approve: ada}";
const MANUAL: &str = "apiVersion: cubefs.adm/v1
kind: Cluster
metadata: {name: cubefs}
spec: {rollout: {approval: manual}}
";
const HOSTILE: &str = "<img src=x onerror=window.ran=1><script>window.ran=1</script>";
const METANODE: &str = "#/instance/h1%2Fcubefs-metanode-17210";
const VIEWS: [(&str, &str); 5] = [
    ("#/", "HostUnreachable"),
    ("#/change", "cubefs-master-17010"),
    ("#/operations", "default"),
    ("#/events", "Accepted"),
    (METANODE, "totalMem"),
];

fn link(office: &Office, uid: u32, flags: &str) -> String {
    office
        .run(uid, &format!("ui {flags}"))
        .lines()
        .next()
        .unwrap()
        .into()
}

fn visit(office: &Office, uid: u32) -> Browser {
    let mut browser = Browser::start();
    browser.open(&link(office, uid, ""));
    browser.until_shown("main", &["Instances ready"]);
    browser
}

fn go(browser: &mut Browser, place: &str, words: &[&str]) {
    browser.eval(&format!("location.hash = {}", json!(place)));
    browser.until_shown("main", words);
}

fn with_manual_approval() -> Office {
    let mut office = Office::new();
    office.write("manifests/cluster.yaml", MANUAL);
    office.write("policy.yaml", POLICY);
    office.serve("--policy policy.yaml");
    office
}

/// Gives the id of the plan that then waits.
fn propose(office: &Office, memory: &str) -> String {
    office.write("manifests/all.yaml", &CLUSTER.replace("2GiB", memory));
    office.run(ROOT, "admin sync");
    office.json("status")["waiting"]["plan"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_link_works_once_and_its_session_follows_the_policy_and_the_token() {
    let mut office = Office::with_policy(POLICY, "");
    let (mut browser, first) = (Browser::start(), link(&office, BO, ""));
    browser.open(&office.url());
    browser.until_shown("main", &["adm ui"]);
    browser.open(&first);
    browser.until_shown("body", &["bo", "revision 1", "h2"]);
    assert_eq!(browser.eval("location.hash + document.cookie"), "");
    go(&mut browser, METANODE, &["bo lacks the service logs"]);

    let bearer = format!(
        "Authorization: Bearer {}",
        browser
            .eval("localStorage['adm-session']")
            .as_str()
            .unwrap()
    );
    let status_of = |route, body| {
        office
            .curl(&[
                "-H",
                &bearer,
                "-d",
                body,
                &format!("{}/v1/{route}", office.url()),
            ])
            .0
    };
    let instance = r#"{"instance": "h1/cubefs-master-17010"}"#;
    let calls = [
        ("instance", instance),
        ("instance/log", instance),
        ("login-links", ""),
    ];
    assert_eq!(
        calls.map(|(route, body)| status_of(route, body)),
        [200, 403, 403]
    );
    browser.click("#log-out");
    browser.until_shown("main", &["adm ui"]);
    assert_eq!(status_of("instance", instance), 401);
    browser.open(&first);
    browser.until_shown("[role=alert]", &["has been used"]);

    let token = office.json("admin token create ci");
    office.write("token", token["token"].as_str().unwrap());
    browser.open(&link(
        &office,
        BO,
        &format!("--server {} --token-file token", office.url()),
    ));
    browser.until_shown("#user", &["ci"]);
    office.run(
        ROOT,
        &format!("admin token revoke {}", token["id"].as_str().unwrap()),
    );
    browser.until_shown("main", &["adm ui"]);

    browser.open(&link(&office, BO, ""));
    browser.until_shown("main", &["h2"]);
    office.write("policy.yaml", "services: {read: ada}");
    office.run(ROOT, "admin refresh-service-acl");
    browser.until_shown("main", &["bo is not on"]);
    assert_eq!(browser.count(".host"), 0);
    office.assert_refused(BO, "ui", "bo is not on");
    office.assert_refused(ROOT, "ui --as ada", "proxy user");

    browser.open(&link(&office, ADA, ""));
    browser.until_shown("main", &["h2"]);
    office.serve("--no-listen");
    browser.until_shown("[role=alert]", &["no longer live"]);
    office.assert_refused(ROOT, "ui", "--no-listen");
    assert_eq!(browser.faults, [""; 0]);
}

#[test]
fn a_plan_shows_up_by_itself_and_only_the_one_that_was_read_is_approved_by_keyboard() {
    let office = with_manual_approval();
    let mut browser = visit(&office, BO);
    let stale = propose(&office, "3GiB");
    browser.until_shown("main", &["A plan waits for approval"]);
    browser.click(".notice a");
    browser.until_shown("main", &[&stale, "bo lacks the service approve"]);
    assert_eq!(
        (
            browser.count("#approve:disabled"),
            browser.count(".edge.flowing") > 0
        ),
        (1, true)
    );
    let forced = format!(
        "import('./web/api.js').then((api) => api.call('requests', {{approve: '{stale}'}})).catch((it) => it.status)"
    );
    assert_eq!(browser.eval(&forced), 403);

    browser.open(&link(&office, ADA, ""));
    browser.until_shown("body", &["ada", "Instances ready"]);
    browser.tab_to("nav a[href='#/change']");
    browser.press("Enter");
    browser.until_shown("main", &[&stale]);
    let open_dialog = |browser: &mut Browser, plan: &str| {
        browser.tab_to("#approve");
        browser.press("Enter");
        browser.until_shown("dialog[open]", &[plan]);
    };
    open_dialog(&mut browser, &stale);
    let fresh = propose(&office, "4GiB");
    browser.until_shown("h2", &[&fresh]);
    browser.screenshot("approve");
    browser.tab_to("#confirm");
    browser.press("Enter");
    browser.until_shown("[role=status]", &[&stale, "was not approved"]);
    open_dialog(&mut browser, &fresh);
    browser.press("Escape");
    assert_eq!(office.json("status")["revision"], 1);

    open_dialog(&mut browser, &fresh);
    browser.tab_to("#confirm");
    browser.press("Enter");
    browser.until_shown("body", &["is approved", "revision 2"]);
    browser.until("!document.querySelector('#approve')");
    assert!(
        office
            .audit()
            .contains(&"ada - 127.0.0.1, page approve done".into()),
        "{:?}",
        office.audit()
    );
    assert_eq!(browser.faults, [""; 0]);
}

/// Serves `html` for as long as the test runs, and gives its URL.
fn other_site(ip: &str, html: String) -> String {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            write!(
                stream,
                "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{html}"
            )
            .ok();
        }
    });
    url
}

#[test]
fn another_site_can_neither_post_nor_frame_the_page() {
    let office = with_manual_approval();
    let (mut browser, plan, page) = (visit(&office, ADA), propose(&office, "3GiB"), office.url());
    let html = format!(
        r#"<iframe src="{page}/#/change"></iframe>
        <form method=post enctype=text/plain action="{page}/v1/requests"><button>Win</button></form>"#
    );
    let post = json!({"method": "POST", "mode": "no-cors", "credentials": "include", "body": json!({"approve": plan}).to_string()});
    // Another port of the same address is the same site to a cookie.
    for ip in ["127.0.0.1", "127.0.0.2"] {
        browser.open(&other_site(ip, html.clone()));
        browser.until_shown("button", &["Win"]);
        browser.eval(&format!("fetch('{page}/v1/requests', {post})"));
        eventually("the frame to be blocked", DEADLINE, || {
            browser.eval("0");
            browser
                .faults
                .drain(..)
                .find(|fault| fault.contains("frame-ancestors"))
                .ok_or(String::new())
        });
        browser.click("button");
        browser.until_shown("body", &["another site may not call"]);
    }
    assert_eq!(
        office
            .run(ROOT, "audit --refused")
            .matches("another site")
            .count(),
        4
    );
    assert_eq!(office.json("status")["waiting"]["plan"], plan);
}

fn register(office: &Office, name: &str, tracking_url: &str) {
    let id = call(office, "POST", "/v1/maintenance", &json!({"name": name})).1["id"].take();
    let token = eventually("a token", DEADLINE, || {
        let (_, reply) = call(
            office,
            "POST",
            &format!("/v1/maintenance/{id}/token"),
            &Json::Null,
        );
        reply["token"]
            .as_str()
            .map(|token| format!("Authorization: Bearer {token}"))
            .ok_or(reply.to_string())
    });
    let calls = [
        ("register", json!({"trackingUrl": tracking_url})),
        (
            "allocate",
            json!({"responseId": 0, "progress": 0.4, "asks": ["h2"]}),
        ),
    ];
    for (verb, body) in calls {
        let url = format!("{}/v1/attempt/{verb}", office.url());
        assert_eq!(
            office
                .curl(&["-H", &token, "-d", &body.to_string(), &url])
                .0,
            200
        );
    }
}

#[test]
fn text_stays_text_and_secrets_stay_hidden_on_every_screen_and_in_both_themes() {
    let mut office = Office::new();
    office.write("manifests/.token", "open-sesame");
    let config = format!("totalMem: 2GiB, motto: '{HOSTILE}', apiToken: {{fromFile: .token}}");
    // With no server, h2 can be lent though it does not answer.
    let entry = "{host: h1, config: {logLevel: debug}}";
    office.write(
        "manifests/all.yaml",
        &CLUSTER
            .replace("totalMem: 2GiB", &config)
            .replace("{hosts: [h1, h2]}", entry),
    );
    office.serve("");
    let mut browser = visit(&office, ROOT);
    register(&office, HOSTILE, "javascript:window.ran=1");
    register(&office, "firmware", "https://ci.example/jobs/7");
    register(
        &office,
        "spaced",
        " JavaScript:window.ran=1//https://ci.example",
    );
    office.write(
        "manifests/<b>bold.yaml",
        &format!("apiVersion: cubefs.adm/v1\nkind: '{HOSTILE}'"),
    );

    browser.until_shown(
        "[aria-label='What is wrong']",
        &["Manifests ignored", "<b>bold.yaml"],
    );
    go(
        &mut browser,
        "#/operations",
        &[
            HOSTILE,
            "javascript:window.ran=1",
            "spaced",
            "40%",
            "Has borrowed h2",
            "after operation 1",
        ],
    );
    assert_eq!(
        browser.eval("[...document.querySelectorAll('.tracking a')].map((it) => it.href)"),
        json!(["https://ci.example/jobs/7"])
    );
    go(&mut browser, METANODE, &[HOSTILE]);
    for row in [
        ["totalMem", "role all.yaml:"],
        ["logLevel", "deploy entry"],
        ["masterAddr", "derived"],
        ["apiToken", "(secret)"],
    ] {
        browser.until_shown("tr", &row);
    }
    let dossier = call(
        &office,
        "POST",
        "/v1/instance",
        &json!({"instance": "h1/cubefs-metanode-17210"}),
    )
    .1;
    assert!(!dossier.to_string().contains("sesame"));
    go(
        &mut browser,
        "#/instance/h1%2Fcubefs-master-17010",
        &["Advice", "+ metaNodeReservedMem"],
    );
    go(&mut browser, "#/instance/%3Cb%3E", &["no instance <b>"]);
    go(&mut browser, "#/%", &["Instances ready"]);

    let brightness = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] > 128";
    for (width, scheme) in [(1280, "light"), (360, "dark")] {
        browser.resize(width, 800);
        browser.prefer(scheme);
        assert_eq!(browser.eval(brightness), scheme == "light");
        for (number, (place, word)) in VIEWS.into_iter().enumerate() {
            go(&mut browser, place, &[word]);
            assert_eq!(
                browser.eval("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{place}"
            );
            assert_eq!(
                (
                    browser.count("main :is(img, script, b)"),
                    browser.eval("window.ran")
                ),
                (0, Json::Null)
            );
            browser.screenshot(&format!("{scheme}-{number}"));
        }
    }
    browser.click("#theme");
    assert_eq!(browser.eval(brightness), true);
    assert_eq!(browser.faults, [""; 0]);
}

/// Five zones of ten nodesets of twenty hosts, with three instances each. Every 97th host from `first_down` on is down.
fn thousand_hosts(first_down: u32) -> Json {
    let (mut hosts, mut instances) = (Vec::new(), Vec::new());
    for number in 0..1000 {
        let name = format!("h{number}");
        let ip = format!("10.0.{}.{}", number / 250, number % 250 + 1);
        let zone = format!("zone{}", number / 200);
        let nodeset = format!("rack{}", number / 20 % 10);
        hosts.push(json!({"name": name, "ip": ip, "zone": zone, "nodeset": nodeset, "labels": {}, "lost": false}));
        for (role, listen) in [
            ("metanode", 17210),
            ("datanode", 17310),
            ("objectnode", 17410),
        ] {
            let mut instance = json!({
                "name": format!("big-{role}-{listen}"), "role": role, "host": name, "zone": zone, "nodeset": nodeset,
                "key": {"role": role, "ip": ip, "listen": listen}, "address": format!("{ip}:{listen}"), "group": "main",
                "image": "cubefs", "ready": number % 97 != first_down, "suspended": false, "warnings": [],
                "lastWords": [], "alerts": [], "hasLostDirectory": false,
            });
            if instance["ready"] == false {
                (instance["reason"], instance["message"]) =
                    ("HostUnreachable".into(), format!("{name} is away").into());
            }
            instances.push(instance);
        }
    }
    let [hosts, instances] = [hosts, instances].map(Json::Array);
    let status = Status {
        cluster: Some("big".into()),
        hosts: serde_json::from_value(hosts).unwrap(),
        instances: serde_json::from_value(instances).unwrap(),
        ..Status::default()
    };
    let world = World {
        ledger: &Ledger::new("big".into()),
        observed: &Observed::default(),
        now: Default::default(),
    };
    let zones = view::zones(&status, |key| {
        let capacity: u64 = if key.listen == 17310 {
            48 << 40
        } else {
            64 << 30
        };
        key.role.is_node().then(|| Usage {
            used: capacity / 256 * u64::from(key.ip.octets()[3]),
            capacity,
        })
    });
    json!(Overview {
        zones,
        ..Overview::of(&world, &Plan::default(), &status)
    })
}

#[test]
fn a_thousand_hosts_fit_a_few_screens_and_can_be_searched() {
    let office = Office::with_policy(POLICY, "");
    let mut browser = visit(&office, ADA);
    browser.eval(
        "const real = fetch;
         fetch = (url, options) => url === 'v1/overview' ? Promise.resolve(new Response(canned)) : real(url, options)",
    );
    let mut show = |first_down| {
        browser.eval(&format!(
            "canned = {}; 0",
            json!(thousand_hosts(first_down).to_string())
        ));
        browser.until(&format!(
            "!!document.querySelector('.square.down[title^=\"h{first_down}:\"]')"
        ));
    };
    show(3);
    show(5);
    assert_eq!(
        [".square", ".square.down", ".nodeset"].map(|it| browser.count(it)),
        [1000, 11, 50]
    );
    browser.until_shown(
        "[aria-label='What is wrong']",
        &["HostUnreachable", "33 instances", "h5/big-metanode-17210"],
    );
    assert_eq!(
        browser.eval("document.body.scrollHeight < 4 * innerHeight"),
        true
    );
    browser.screenshot("thousand-hosts");
    let measured = browser.eval(
        "const time = (work) => { const began = performance.now(); work(); document.body.offsetHeight; return performance.now() - began };
         const draw = () => dispatchEvent(new Event('redraw'));
         const median = (work) => Array.from({length: 21}, () => time(work)).sort((a, b) => a - b)[10].toFixed(1);
         `${canned.length} bytes; drawn afresh in ${median(() => { page.replaceChildren(); draw() })} ms, again in ${median(() => { JSON.parse(canned); draw() })} ms`",
    );
    println!("1,000 hosts: {measured}");

    browser.tab_to("input[type=search]");
    "h587"
        .chars()
        .for_each(|letter| browser.press(&letter.to_string()));
    browser.until_shown(".host", &["h587", "datanode", "HostUnreachable"]);
    assert_eq!(browser.count(".host"), 1);
    browser.tab_to(".nodeset > header a");
    browser.press("Enter");
    browser.until("document.querySelectorAll('.host').length === 20");
    assert_says(
        browser
            .eval("document.activeElement.tagName")
            .as_str()
            .unwrap(),
        "MAIN",
    );
    assert_eq!(browser.faults, [""; 0]);
}
