//! JSON Schemas of the files that users write. Tables derive theirs; the values that read themselves are described here.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::document::Spanned;
use crate::project::ProjectFile;
use crate::scenario::{RecipeFile, ScenarioFile};
use crate::step::StepsFile;
use crate::values::*;

/// The kinds of file that have a schema.
pub const SCHEMAS: [&str; 4] = ["scenario", "project", "recipe", "steps"];

/// Returns the schema of one of [`SCHEMAS`]. It is in draft 7, which editors' TOML support knows best.
pub fn schema(name: &str) -> Option<Value> {
    let generator = SchemaSettings::draft07().into_generator();
    let mut schema = match name {
        "scenario" => generator.into_root_schema_for::<ScenarioFile>(),
        "project" => generator.into_root_schema_for::<ProjectFile>(),
        "recipe" => generator.into_root_schema_for::<RecipeFile>(),
        "steps" => generator.into_root_schema_for::<StepsFile>(),
        _ => return None,
    };
    schema.insert("title".into(), format!("proofrun {name}").into());
    Some(schema.into())
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

macro_rules! shapes {
    ($($($name:ident),+ => $shape:expr;)*) => {$($(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $shape.try_into().expect("it is an object")
            }
        }
    )+)*};
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn one_or_more(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn table_of(value: Value) -> Value {
    json!({ "type": "object", "additionalProperties": value })
}

shapes! {
    Word, WholeLine, Reference, Version, InnerPath, Name, OneRegex, LineRegex, NoiseRegex, Explanation, Timeout => text();
    Words, Needles, VariableNames, InnerPaths, Patterns, Regexes, Run, ShRun, Interpreter, Visuals, Screenshots => one_or_more(text());
    Size, MemoryCap, DiskCap, OutputCap => json!({ "type": ["string", "integer"], "examples": ["512MiB"] });
    Variables, Files, Captures => table_of(text());
    Cpus => json!({ "type": "number", "exclusiveMinimum": 0 });
    Pids => json!({ "type": "integer", "minimum": 1 });
    Exit => json!({ "anyOf": [{ "type": "integer", "minimum": 0, "maximum": 255 }, { "const": "nonzero" }] });
    Signal => json!({ "enum": proofrun_model::SIGNALS.map(|(name, _)| name) });
    Snapshot => json!({ "enum": [true, false, "json", "tree"] });
    Rows => json!({ "type": "array", "items": { "type": "array" } });
    Stubs => table_of(json!({ "anyOf": [text(), { "const": false }] }));
    JsonChecks => json!({ "type": "object", "propertyNames": { "pattern": "^\\$" } });
    AnyTable => json!({ "type": "object" });
    Engine => json!({ "enum": ["auto", "native", "docker", "nested"] });
    Tty => json!({ "anyOf": [{ "type": "boolean" }, { "type": "string", "pattern": "^[0-9]+x[0-9]+$" }] });
    Inputs => one_or_more(json!({
        "type": "object",
        "properties": {
            "wait": { "anyOf": [text(), { "type": "object", "properties": { "matches": text() }, "required": ["matches"] }] },
            "send": text(),
            "key": one_or_more(text()),
            "snapshot": { "const": true },
            "visual": one_or_more(text()),
        },
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1,
    }));
    Awaited => json!({
        "type": "object",
        "properties": { "port": { "type": "integer" }, "file": text(), "line": text() },
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1,
    });
    Normalizers => one_or_more(json!({ "anyOf": [
        { "enum": NORMALIZERS.map(|(name, ..)| name) },
        {
            "type": "object",
            "properties": { "pattern": text(), "as": text(), "numbered": { "type": "boolean" } },
            "required": ["pattern", "as"],
            "additionalProperties": false,
        },
    ] }));
}
