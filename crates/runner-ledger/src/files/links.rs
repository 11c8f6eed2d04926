//! Where a path leads, through `..` and links.

use super::{FileId, Files, Kind, PathId, split};

/// Linux gives up on a path after as many links.
const MOST_LINKS: usize = 40;

/// Where a folder's path leads, and the links on the way.
#[derive(Debug)]
pub(super) struct Route {
    folder: FileId,
    links: Vec<FileId>,
}

impl Files {
    /// The file that a path names.
    pub fn file(&mut self, path: PathId) -> FileId {
        if let Some((file, changes)) = self.entries[path.0 as usize].leads_to
            && changes == self.link_changes
        {
            return file;
        }
        let mut file = self.resolve(path);
        if self.entries[path.0 as usize].leads_through {
            file = self.target(file, &mut Vec::new(), &mut 0);
        }
        self.entries[path.0 as usize].leads_to = Some((file, self.link_changes));
        file
    }

    fn resolve(&mut self, path: PathId) -> FileId {
        let (folder, name) = split(self.text(path));
        // Most paths are the shortest spelling of a file in a folder that has been met before.
        if let Some(route) = self.routes.get(folder)
            && self.name(route.folder) == folder
            && !matches!(name, "" | "." | "..")
            && !folder.starts_with('/')
        {
            return self.attach(FileId(path.0), route.folder);
        }
        let folder = folder.to_owned();
        let name = name.to_owned();
        let folder = self.route(&folder).folder;
        self.step(folder, &name)
    }

    /// If the path of an output folder is the user's link to a folder, makes it name that folder.
    pub fn lead_through_link(&mut self, path: PathId) {
        let file = self.file(path);
        let is_link = self.stat(file).is_some_and(|stat| stat.kind == Kind::Link);
        let record = self.made(file).copied();
        let is_tasks = record.is_some_and(|made| made.stamp.stat.kind == Kind::Link);
        if !is_link || is_tasks || !self.location(self.name(file)).is_dir() {
            return;
        }
        let entry = &mut self.entries[path.0 as usize];
        entry.leads_through = true;
        entry.leads_to = None;
        // The ledger was read before this was known.
        if record.is_some() {
            self.entry_mut(file).made = None;
            let folder = self.file(path);
            self.entry_mut(folder).made = record.map(|made| (path, made));
        }
    }

    /// What reading a path reads: its file, with links followed. Adds the links on the way to `links`.
    pub fn follow(&mut self, path: PathId, links: &mut Vec<FileId>) -> FileId {
        let file = self.file(path);
        if file.0 != path.0 {
            let folder = split(self.text(path)).0.to_owned();
            links.extend(&self.route(&folder).links);
        }
        self.target(file, links, &mut 0)
    }

    /// The same, but a path that this run has seen to be a regular file is taken to be one still.
    pub fn follow_as_last_seen(&mut self, path: PathId) -> FileId {
        let file = self.file(path);
        if self.seen_before(file).is_some_and(|stat| stat.kind == Kind::File) {
            return file;
        }
        self.follow(path, &mut Vec::new())
    }

    /// What a link says, or said when it was last there.
    pub fn read_link(&mut self, link: FileId) -> Option<&str> {
        if self.assumed(link).is_none()
            && let Ok(text) = self.location(self.name(link)).read_link()
        {
            self.link_texts.insert(link, text.to_string_lossy().into());
        }
        self.link_text(link)
    }

    /// What a link said when it was last read.
    pub fn link_text(&self, link: FileId) -> Option<&str> {
        self.link_texts.get(&link).map(|text| &**text)
    }

    /// Notes what a link would say that is not there.
    pub fn set_link_text(&mut self, link: FileId, text: &str) {
        self.link_texts.insert(link, text.into());
    }

    /// Notes that a link was made or moved, so that paths may lead elsewhere now.
    pub fn links_changed(&mut self) {
        self.link_changes += 1;
        self.routes.clear();
    }

    fn target(&mut self, mut file: FileId, links: &mut Vec<FileId>, hops: &mut usize) -> FileId {
        while *hops < MOST_LINKS && self.stat_or_temp(file).is_some_and(|stat| stat.kind == Kind::Link) {
            let Some(text) = self.read_link(file).map(str::to_owned) else { break };
            links.push(file);
            *hops += 1;
            file = self.walk(self.parent(file).unwrap_or(file), &text, links, hops);
        }
        file
    }

    fn walk(&mut self, from: FileId, text: &str, links: &mut Vec<FileId>, hops: &mut usize) -> FileId {
        let mut at = if text.starts_with('/') { self.root } else { from };
        for name in text.split('/') {
            at = self.step(at, name);
            at = self.target(at, links, hops);
        }
        at
    }

    fn route(&mut self, folder: &str) -> &Route {
        if !self.routes.contains_key(folder) {
            let mut links = Vec::new();
            let found = self.walk(Self::TOP, folder, &mut links, &mut 0);
            self.routes.insert(folder.into(), Route { folder: found, links });
        }
        &self.routes[folder]
    }
}
