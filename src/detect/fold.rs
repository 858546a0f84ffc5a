//! Turns a span name into an operation name: ids, addresses, tokens and literals become `{id}`.

/// What stands for a folded part.
pub(super) const ID: &str = "{id}";
/// Longer names are cut, since they are statements or URLs, not operations.
const LONGEST_NAME: usize = 160;
/// Folding reads no further than this, so a huge name costs no more than a long one.
const LONGEST_INPUT: usize = 1024;

/// The operation name of a span.
pub(super) fn fold(name: &[u8], route: &[u8]) -> String {
    let mut out = String::with_capacity(LONGEST_NAME);
    fold_text(name, &mut out);
    if takes_route(name, route) {
        out.push(' ');
        fold_text(route, &mut out);
    }
    out.truncate(out.floor_char_boundary(LONGEST_NAME));
    out
}

/// Whether the name is only an HTTP method, and the route says the rest.
fn takes_route(name: &[u8], route: &[u8]) -> bool {
    !route.is_empty() && name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b' ')
}

/// Whether `c` ends a word of a name.
pub(super) fn is_separator(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '/' | ',' | '(' | ')' | '[' | ']' | '=' | ':' | ';' | '<' | '>')
}

fn fold_text(bytes: &[u8], out: &mut String) {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_INPUT)]);
    let mut rest = without_query(&text);
    let in_url = rest.trim_start_matches(|c: char| c.is_ascii_uppercase()).starts_with(" /");
    let mut is_value = false;
    while let Some(first) = rest.chars().next() {
        let length = if is_separator(first) {
            out.push(first);
            first.len_utf8()
        } else if let Some(length) = literal_length(rest, first) {
            out.push_str(ID);
            length
        } else {
            let word = rest.split(is_separator).next().unwrap_or(rest);
            // An apostrophe that nothing closes is part of its word.
            let opens = |&at: &usize| rest[at + 1..].contains(&rest[at..=at]);
            let word = &word[..word.find(['\'', '"']).filter(opens).unwrap_or(word.len())];
            push_word(word, is_value || is_token(word, in_url), out);
            word.len()
        };
        is_value = first == '=';
        rest = &rest[length..];
        collapse_list(out);
    }
}

fn without_query(text: &str) -> &str {
    let query = text.find('/').and_then(|path| Some(path + text[path..].find(['?', '#'])?));
    &text[..query.unwrap_or(text.len())]
}

/// The length of the quoted literal that `text` starts with, if it does.
fn literal_length(text: &str, quote: char) -> Option<usize> {
    if !matches!(quote, '\'' | '"') {
        return None;
    }
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        let closes = bytes[at] == bytes[0];
        if bytes[at] == b'\\' || (closes && bytes.get(at + 1) == Some(&bytes[0])) {
            at += 1;
        } else if closes {
            return Some(at + 1);
        }
        at += 1;
    }
    Some(bytes.len())
}

/// `IN (1, 2, 3)` is one operation whatever the length of the list.
fn collapse_list(out: &mut String) {
    for repeat in [", {id}", ",{id}"] {
        if out.strip_suffix(repeat).is_some_and(|before| before.ends_with(ID)) {
            out.truncate(out.len() - repeat.len());
        }
    }
}

fn push_word(word: &str, is_data: bool, out: &mut String) {
    if is_data || word.contains(['@', '%']) {
        out.push_str(ID);
    } else if is_id(word) {
        // The plain words in front of an id, as in `order-1234`, still tell operations apart.
        let plain = word.split_inclusive(['-', '_', '.']).take_while(|part| {
            let letters = part.strip_suffix(['-', '_', '.']).unwrap_or("").as_bytes();
            !letters.iter().all(u8::is_ascii_hexdigit)
                && letters[0].is_ascii_alphabetic()
                && letters[1..].iter().all(u8::is_ascii_lowercase)
        });
        plain.for_each(|part| out.push_str(part));
        out.push_str(ID);
    } else {
        out.push_str(word);
    }
}

/// A digit or two after letters is a version (`v1`, `oauth2`); more than that is data.
fn is_id(word: &str) -> bool {
    let bytes = word.as_bytes();
    let pairs = |test: fn(u8, u8) -> bool| bytes.windows(2).filter(|w| test(w[0], w[1])).count();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    let number_parts = pairs(|a, b| matches!(a, b'-' | b'_' | b'.') && b.is_ascii_digit());
    let hex = bytes.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    digits >= 3
        || number_parts > 0
        || bytes.first().is_some_and(u8::is_ascii_digit)
        || (hex && bytes.len() + 2 * digits >= 8)
}

/// Whether a long run of mixed case is random. Words seldom have a capital in every three letters,
/// but by chance a token may not either, so in a URL its length is enough.
fn is_token(word: &str, in_url: bool) -> bool {
    word.split(['.', '_']).any(|part| {
        let lower = part.bytes().filter(u8::is_ascii_lowercase).count();
        let others = part.bytes().filter(u8::is_ascii_alphanumeric).count() - lower;
        let dense = part.len() >= 16 && lower >= 3 && others * 3 > part.len();
        dense || (in_url && part.len() >= 24 && others >= 2)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn folded(name: &[u8], route: &str) -> String {
        fold(name, route.as_bytes())
    }

    #[test]
    fn data_in_names_is_folded_away() {
        for (name, operation) in [
            ("GET /user/8f3a9c1e/orders/7", "GET /user/{id}/orders/{id}"),
            ("GET /user/deadbeef", "GET /user/{id}"),
            ("GET /u/face0ff1-aaaa-4bbb-cccc-0123456789ab", "GET /u/{id}"),
            ("mail to ann.lee@example.com", "mail to {id}"),
            ("GET /search?q=private&page=2", "GET /search"),
            ("GET /reset/xKqPzRtYwMnBvCdFgHjL", "GET /reset/{id}"),
            ("process order-1234", "process order-{id}"),
            ("login user=ann", "login user={id}"),
            ("SELECT a FROM t WHERE n = 'O''Hara x'", "SELECT a FROM t WHERE n = {id}"),
            ("DELETE FROM t WHERE k IN (1, 22, 'c')", "DELETE FROM t WHERE k IN ({id})"),
        ] {
            assert_eq!(folded(name.as_bytes(), ""), operation);
        }
    }

    #[test]
    fn ordinary_names_are_left_alone() {
        for name in [
            "shop.v1.CurrencyService/GetSupportedCurrencies",
            "POST /api/v2/oauth2/token",
            "GET /orders/{orderId}",
            "S3.PutObject",
            "cache add",
            "fetch user's cart",
        ] {
            assert_eq!(folded(name.as_bytes(), ""), name);
        }
    }

    #[test]
    fn the_route_completes_a_bare_method_only() {
        assert_eq!(folded(b"GET", "/cart/:id"), "GET /cart/:id");
        assert_eq!(folded(b"viewCart", "/cart/:id"), "viewCart");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_bytes_fold_to_a_short_name_with_no_address(
            name in prop::collection::vec(
                prop_oneof![any::<u8>(), prop::sample::select(&b"'\"\\/=-_.@ a1"[..])],
                0..300,
            ),
        ) {
            let operation = folded(&name, "");
            prop_assert!(operation.len() <= LONGEST_NAME && !operation.contains('@'));
        }
    }
}
