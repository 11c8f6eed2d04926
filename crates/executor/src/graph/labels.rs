//! Small numbers for the names of task types and places.

use std::any::{TypeId, type_name};
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Labels {
    names: Vec<Arc<str>>,
    by_name: FxHashMap<Arc<str>, u32>,
    by_type: FxHashMap<TypeId, u32>,
    /// Loops add one type many times in a row.
    latest: Option<(TypeId, u32)>,
}

impl Labels {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, label: u32) -> &str {
        &self.names[label as usize]
    }

    pub fn of_name(&mut self, name: &str) -> u32 {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let label = self.names.len() as u32;
            let name = Arc::<str>::from(name);
            self.names.push(name.clone());
            self.by_name.insert(name, label);
            label
        })
    }

    /// A label for `F`, whose name is the same in the next process.
    #[track_caller]
    #[inline]
    pub fn of_type<F>(&mut self) -> u32 {
        let id = typeid::of::<F>();
        match self.latest {
            Some((latest, label)) if latest == id => label,
            _ => self.look_up_type(id, type_name::<F>(), Location::caller()),
        }
    }

    fn look_up_type(&mut self, id: TypeId, name: &str, added: &Location<'_>) -> u32 {
        let label = self.by_type.get(&id).copied().unwrap_or_else(|| self.add_type(id, name, added));
        self.latest = Some((id, label));
        label
    }

    fn add_type(&mut self, id: TypeId, name: &str, added: &Location<'_>) -> u32 {
        // All the closures of one function have the same type name.
        let stem = match name.strip_suffix("::{{closure}}") {
            Some(function) => format!("{function} at {added}"),
            None => name.to_owned(),
        };
        let mut unique = stem.clone();
        for copy in 2.. {
            if !self.by_name.contains_key(unique.as_str()) {
                break;
            }
            unique = format!("{stem} #{copy}");
        }
        let label = self.of_name(&unique);
        self.by_type.insert(id, label);
        label
    }
}
