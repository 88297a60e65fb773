//! `index.html`, in a real browser.

use serde_json::json;

use crate::comparing::changed;
use crate::support::{Browser, Lane, Project, is_installed, require, step};

#[apply(run_once!)]
fn the_page_shows_a_comparison_filters_and_fits_any_screen() {
    require(is_installed("chromedriver"), "Chromium and its driver");
    let project = changed("echo kept lost", "printf 'kept \\033[38;2;1;2;3mmended\\n'");
    project.scenario("filtered", &step("true", ""));
    let outcome = project.proofrun(&["compare", "HEAD~", "kept", "mended", "lost", "never"]).exits(1);
    // Alone in a folder, as when it is sent to someone.
    std::fs::copy(outcome.bundle.join("index.html"), project.beside("index.html")).unwrap();
    let browser = Browser::start();
    browser.emulate(1300, "light");
    browser.open(&project.beside("index.html"));

    assert_eq!(browser.visible("h1"), ["failed"]);
    assert!(browser.visible("dd")[0].starts_with(&project.git(&["rev-parse", "HEAD"])));
    assert!(browser.visible("#gaps li").contains(&"Skipped (not selected): filtered.".into()));
    assert_eq!(browser.visible("summary code"), ["lost", "never", "mended", "kept"]);
    assert_eq!(browser.value("getComputedStyle(document.querySelector('.stdout span[style]')).color"), "rgb(1, 2, 3)");
    browser.post("/execute/sync", json!({ "script": "return Promise.all([...document.querySelectorAll('#p0 img')].map(i => i.decode()))", "args": [] }));
    let places = "[...document.querySelectorAll('#p0 img')].map(i => i.getBoundingClientRect())";
    assert_eq!(
        browser.value(&format!("(([a, b]) => a.top === b.top && a.right <= b.left && a.width > 300)({places})")),
        true
    );

    browser.act("td [data-id=kept]", "click", "");
    assert_eq!(browser.value("document.querySelector('details[data-id=kept]').open"), true);
    browser.act("label.fixed", "click", "");
    assert_eq!(browser.visible("summary code, th[scope=row]"), ["mended", "mended"]);
    browser.act("input[type=search]", "value", "LOST");
    assert_eq!(browser.visible("summary code, #nothing"), ["No pair matches the filter."]);
    browser.act("label.broken", "click", "");
    assert_eq!(browser.visible("summary code"), ["lost"]);

    let background = || browser.value("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.emulate(360, "dark");
    assert_ne!(background(), light);
    assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.complaints(), json!([]));
}

#[apply(run_once!)]
fn markup_in_output_names_and_pictures_stays_text() {
    require(is_installed("chromedriver"), "Chromium and its driver");
    let markup =
        "</pre></details>\"'><script>document.title='run'</script><img src=x onerror=alert(1)><b id=mark>]]>&amp;";
    let project = Project::new(&Lane::native());
    let keys = format!("name = {0}\nstdout.equals = {0}\nvisual = 'a.svg'", json!(markup));
    let head = format!("description = {}\nfixtures = ['*']\nartifacts = ['*.svg']\n", json!(markup));
    project.write("fixtures/\"><b id=mark>/text", format!("{markup}\x1b[m\x07\0\x1b]8;;javascript:x\x07\n"));
    project.write(
        "fixtures/\"><b id=mark>/own.svg",
        "<svg xmlns='http://www.w3.org/2000/svg' onload='top.document.title=\"run\"'/>",
    );
    project.scenario("<i id=mark>", &format!("{head}{}", step("cat text", &keys)));
    project.scenario("terminal", &format!("{head}{}", step("cat text", &format!("tty = '200x5'\n{keys}"))));
    let outcome = project.run(&[]).fails_for("check");

    let browser = Browser::start();
    browser.open(&outcome.bundle.join("index.html"));
    assert_eq!(
        browser.value("[document.title, document.scripts.length, document.querySelectorAll('#mark').length]"),
        json!(["proofrun: failed", 1, 0])
    );
    assert_eq!(browser.visible(".screen"), [markup]);
    assert!(browser.visible(".stdout")[0].starts_with(&format!("{markup}\\x07\\x00\\x1b]8")));
    assert_eq!(browser.complaints(), json!([]));
}
