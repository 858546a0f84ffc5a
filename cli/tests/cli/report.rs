//! `oddtrace report`, in a real browser.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::*;

/// The page as Chromium understood it; `None` where there is no Chromium and none is required.
fn in_browser(folder: &Folder, page: &str) -> Option<String> {
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    browser.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    if folder.path(page).metadata().unwrap().uid() == 0 {
        browser.arg("--no-sandbox");
    }
    let output = browser.arg(format!("file://{}", folder.path(page).display())).output();
    if output.is_err() && std::env::var_os("ODDTRACE_REQUIRE_BROWSER").is_none() {
        return None;
    }
    Some(String::from_utf8(output.expect("chromium is on PATH").stdout).unwrap())
}

#[test]
fn a_browser_shows_the_incident_and_takes_names_as_text() {
    let (folder, mut exports) = (Folder::new(), shop(3.0));
    rename(&mut exports, "\"><marquee>");
    folder.write("<marquee>.otlp", framed(&exports));
    folder.ok("report <marquee>.otlp --out report.html");
    let Some(dom) = in_browser(&folder, "report.html") else { return };

    for part in
        ["class=\"timeline\"", "class=\"blamed\"", "row culprit", "Typical", "class=\"growth\""]
    {
        assert!(dom.contains(part), "{part}");
    }
    assert!(dom.contains("<b>\"&gt;&lt;marquee&gt;payment</b>"));
    assert!(!dom.contains("</marquee>"), "a name became an element");
}

#[test]
fn the_page_fetches_nothing_and_is_the_same_each_time() {
    let folder = Folder::new();
    folder.write("shop.otlp", framed(&shop(3.0)));
    let page = folder.ok("report shop.otlp --out -");
    assert!(["<script", "src=", "url(", "@import"].iter().all(|part| !page.contains(part)));
    assert_eq!(page.matches("href=").count(), page.matches("href=\"#incident-").count());
    assert!(page == folder.ok("report shop.otlp --out -"));
}

#[test]
fn a_single_trace_makes_a_page_that_says_why_it_is_empty() {
    let folder = Folder::new();
    folder.write("one.otlp", framed(&[export("a", vec![span(1, 0)])]));
    let page = folder.ok("report one.otlp --out -");
    assert!(page.contains("too little history") && !page.contains("NaN"));
}
