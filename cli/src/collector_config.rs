//! Takes one `anomaly` component's settings from a Collector's YAML.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use oddtrace_core::config::{Config, FrontEnd};
use yaml_serde::Value;

/// The section that each front end stands in, and its type.
const FRONT_ENDS: [(&str, &str); 3] =
    [("processors", "anomaly"), ("connectors", "anomaly"), ("receivers", "anomaly_otlp")];

/// These wire a component into the Collector, and mean nothing to the engine.
const WIRING: [&str; 3] = ["kept", "dropped", "protocols"];

/// `wanted` is an id such as `anomaly/edge`, or a path such as `processors.anomaly`.
pub fn read(path: &Path, wanted: Option<&str>) -> Result<Config> {
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(std::fs::File::open(path)?)
        .read_to_string(&mut text)?;
    let mut document: Value = yaml_serde::from_str(&text)?;
    document.apply_merge()?;

    let (name, section, settings) = component(&document, wanted)?;
    let mut settings = match settings {
        Value::Null => Value::Mapping(yaml_serde::Mapping::new()),
        settings => settings.clone(),
    };
    if let Value::Mapping(keys) = &mut settings {
        keys.retain(|key, _| !key.as_str().is_some_and(|key| WIRING.contains(&key)));
    }
    let front_end = if section == "processors" { FrontEnd::Processor } else { FrontEnd::KeptOnly };
    expand(&mut settings, &|name| std::env::var(name).ok())
        .and_then(|()| Ok(Config::from_value(serde_json::to_value(&settings)?, front_end)?))
        .context(name)
}

fn component<'a>(
    document: &'a Value,
    wanted: Option<&str>,
) -> Result<(String, &'static str, &'a Value)> {
    let mut found = Vec::new();
    for (section, kind) in FRONT_ENDS {
        for (id, settings) in document[section].as_mapping().into_iter().flatten() {
            if let Some(id) = id.as_str().filter(|id| id.split('/').next() == Some(kind)) {
                found.push((format!("{section}.{id}"), section, settings));
            }
        }
    }
    let names: Vec<_> = found.iter().map(|(name, ..)| name.as_str()).collect();
    let names = names.join(", ");
    if found.is_empty() {
        bail!("it has no `anomaly` processor or connector, and no `anomaly_otlp` receiver");
    }
    found.retain(|(name, section, _)| {
        wanted.is_none_or(|wanted| name == wanted || *name == format!("{section}.{wanted}"))
    });
    match found.pop() {
        Some(only) if found.is_empty() => Ok(only),
        _ => bail!("choose one of these with --component: {names}"),
    }
}

/// Fills in `${env:NAME}` and `${env:NAME:-default}`, as the Collector does.
fn expand(value: &mut Value, variable: &impl Fn(&str) -> Option<String>) -> Result<()> {
    match value {
        Value::Mapping(keys) => keys.values_mut().try_for_each(|value| expand(value, variable)),
        Value::Sequence(items) => items.iter_mut().try_for_each(|value| expand(value, variable)),
        Value::String(text) if text.contains('$') => {
            let parts = text.split("$$").map(|part| substitute(part, variable));
            let expanded = parts.collect::<Result<Vec<_>>>()?.join("$");
            // A value that is one reference takes the type of what it stands for.
            let whole = text.starts_with("${") && text.find('}') == Some(text.len() - 1);
            *value = if whole { yaml_serde::from_str(&expanded)? } else { expanded.into() };
            Ok(())
        }
        _ => Ok(()),
    }
}

fn substitute(mut text: &str, variable: &impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((reference, after)) = rest.split_once('}')
    {
        let body = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) = body.split_once(":-").map_or((body, None), |(a, b)| (a, Some(b)));
        if name.contains(':') {
            bail!("cannot fill in ${{{reference}}}: only environment variables are read");
        }
        let value = variable(name).or(default.map(Into::into));
        expanded += before;
        expanded += &value.with_context(|| format!("the variable {name} is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_and_keep_their_type() {
        let variable = |name: &str| (name == "N").then(|| "7".into());
        let yaml = r#"["${env:N}", "${N}s", "${env:M:-0.5}", "$${env:N}", "^a$"]"#;
        let mut value: Value = yaml_serde::from_str(yaml).unwrap();
        expand(&mut value, &variable).unwrap();
        let expected = r#"[7, "7s", 0.5, "${env:N}", "^a$"]"#;
        assert_eq!(value, yaml_serde::from_str::<Value>(expected).unwrap());

        let error = expand(&mut "${env:M}".into(), &variable).unwrap_err();
        assert_eq!(error.to_string(), "the variable M is not set");
    }
}
