//! The codecs that a file can name: built-in, registered, and the plugins that it lists.

use std::path::{Path, PathBuf};

use unisono_codec::{Configured, Factory, Refusal, Value, load_plugin};
use unisono_compute::Simd;
use unisono_toml::{DeValue, Field, Table, advice};
use unisono_types::Result;

pub(super) struct Catalog<'a> {
    listed: Vec<Listed<'a>>,
    /// Where plugins are.
    folder: Option<PathBuf>,
    simd: Simd,
}

/// An item of `compressors`.
struct Listed<'a> {
    name: &'a str,
    field: Field<'a>,
    is_named_by_a_scope: bool,
}

impl<'a> Catalog<'a> {
    /// Reads `compressor_plugins` of the file at `path`, and loads nothing yet.
    pub(super) fn read(table: Table<'a>, path: &Path, simd: Simd) -> Result<Self> {
        let table = table.allow_only(&["compressors", "library_path"])?;
        let listed = |field: Field<'a>| {
            let name = field.text()?;
            // It becomes part of a path.
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            if name.is_empty() || !name.chars().all(is_plain) {
                return Err(field.expected("names of letters, digits, _ and -"));
            }
            Ok(Listed { name, field, is_named_by_a_scope: false })
        };
        let items = table.read("compressors", Field::list)?.unwrap_or_default();
        let folder = table.read("library_path", Field::text)?;
        Ok(Self {
            listed: items.into_iter().map(listed).collect::<Result<_>>()?,
            folder: folder.map(|folder| path.parent().unwrap_or(path).join(folder)),
            simd,
        })
    }

    pub(super) fn names(&self) -> Vec<String> {
        let mut names = unisono_codec::names();
        for Listed { name, .. } in &self.listed {
            if !names.iter().any(|known| known == name) {
                names.push((*name).into());
            }
        }
        names
    }

    /// The codec that `compressor` names, with the keys of `config`.
    pub(super) fn configure(&mut self, compressor: Field, config: &Table) -> Result<Configured> {
        let name = self.name(compressor)?;
        let make = self.without_plugin(name).map_or_else(|| self.load(name, compressor), Ok)?;
        let configured = self.make(&make, compressor, config)?;
        for (key, remark) in configured.remarks.iter() {
            config.get(key).unwrap_or(compressor).remark(remark);
        }
        Ok(configured)
    }

    /// Finds the faults of a codec that is not used, as far as that needs no plugin.
    pub(super) fn check(&mut self, compressor: Field, config: &Table) -> Result<()> {
        let name = self.name(compressor)?;
        let make = self.without_plugin(name);
        make.map_or(Ok(()), |make| self.make(&make, compressor, config).map(drop))
    }

    pub(super) fn remark_on_unused(&self) {
        for Listed { name, field, is_named_by_a_scope } in &self.listed {
            let file = file_of(name);
            let is_there = || self.folder.as_ref().is_some_and(|it| it.join(&file).exists());
            if !is_named_by_a_scope {
                field.remark(format_args!("listing `{name}` has no effect: no scope names it"));
            } else if self.without_plugin(name).is_some() && is_there() {
                field.remark(format_args!(
                    "{file} is not loaded: a built-in or registered codec is called `{name}`"
                ));
            }
        }
    }

    /// The codec of this name, unless that is a plugin.
    fn without_plugin(&self, name: &str) -> Option<Factory> {
        match self.listed.iter().any(|it| it.name == name) {
            true => unisono_codec::factory_before_plugins(name),
            false => unisono_codec::factory(name),
        }
    }

    fn name<'b>(&mut self, compressor: Field<'b>) -> Result<&'b str> {
        let (name, names) = (compressor.text()?, self.names());
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        if !names.contains(&name) {
            return Err(compressor.refuse(format_args!(
                "unknown compressor `{name}`; {}, or list a plugin under `compressors` in \
                 [compressor_plugins]",
                advice(name, &names)
            )));
        }
        for listed in &mut self.listed {
            listed.is_named_by_a_scope |= listed.name == name;
        }
        Ok(name)
    }

    fn load(&self, name: &str, compressor: Field) -> Result<Factory> {
        let file = file_of(name);
        let loaded = match &self.folder {
            Some(folder) => load_plugin(&folder.join(file)).map_err(|error| error.to_string()),
            None => Err(format!("[compressor_plugins] has no `library_path` to find {file} in")),
        };
        loaded.map_err(|cause| {
            let mut others = unisono_codec::names();
            others.retain(|it| it != name);
            compressor
                .refuse(format_args!("`{name}` is none of {}, and {cause}", others.join(", ")))
        })
    }

    fn make(&self, make: &Factory, compressor: Field, config: &Table) -> Result<Configured> {
        let given = config.fields().into_iter().map(|it| Ok((it.key.to_owned(), parameter(it)?)));
        let given = given.collect::<Result<_>>()?;
        Configured::new(compressor.text()?, make, given, Some(self.simd)).map_err(
            |Refusal { key, error }| {
                key.and_then(|key| config.get(&key)).unwrap_or(compressor).refuse(error)
            },
        )
    }
}

fn file_of(name: &str) -> String {
    format!("lib{name}.so")
}

fn parameter(field: Field) -> Result<Value> {
    let value = match field.value() {
        DeValue::Boolean(flag) => Some(Value::Flag(*flag)),
        DeValue::String(text) => Some(Value::Text(text.to_string())),
        DeValue::Float(float) => float.as_str().parse().ok().map(Value::Number),
        _ => field.integer().map(Value::Integer),
    };
    value.ok_or_else(|| field.expected("a 64-bit number, text in quotes, true or false"))
}
