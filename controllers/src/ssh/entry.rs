//! What a client configuration says about one host. As in OpenSSH, the first value wins.

use wildmatch::WildMatch;

use super::config::{Config, Directive, Proxy, Setting};

#[derive(Default)]
pub struct Entry<'a> {
    /// The name that was looked up.
    alias: &'a str,
    local_user: &'a str,
    hostname: Option<&'a str>,
    pub user: Option<&'a str>,
    pub port: Option<u16>,
    pub identity_files: Vec<&'a str>,
    pub identities_only: Option<bool>,
    pub known_hosts_files: Option<&'a [String]>,
    pub accept_new_host_keys: Option<bool>,
    /// With its file and line.
    pub proxy: Option<(&'a Proxy, &'a str)>,
    /// The blocks that had a say, and those that could not be judged, for messages.
    pub origin: Vec<String>,
}

impl<'a> Entry<'a> {
    /// `user` is one that outranks the file.
    pub fn find(config: &'a Config, alias: &'a str, user: Option<&'a str>, local_user: &'a str) -> Self {
        let mut entry = Self { alias, user, local_user, ..Self::default() };
        entry.read(config);
        entry
    }

    pub fn hostname(&self) -> String {
        let expand = |name: &str| name.split("%%").map(|part| part.replace("%h", self.alias)).collect::<Vec<_>>();
        self.hostname.map_or_else(|| self.alias.into(), |name| expand(name).join("%"))
    }

    fn read(&mut self, config: &'a Config) {
        // `None` in a `Match` block that only OpenSSH can judge.
        let mut applies = Some(true);
        let mut heading = config.0.first().map(|line| line.at.clone());
        for line in &config.0 {
            match &line.says {
                Directive::Host(patterns) => {
                    applies = Some(matches(patterns.iter().map(String::as_str), self.alias));
                    heading = Some(format!("`Host {}` at {}", patterns.join(" "), line.at));
                }
                Directive::Match(criteria) => {
                    applies = self.meets(criteria);
                    let skipped = if applies.is_none() { " (skipped: adm cannot evaluate it)" } else { "" };
                    heading = Some(format!("`Match` at {}{skipped}", line.at));
                }
                _ if applies == Some(false) => {}
                _ if applies.is_none() => self.origin.extend(heading.take()),
                Directive::Include(configs) => configs.iter().for_each(|config| self.read(config)),
                Directive::Set(setting) => {
                    self.origin.extend(heading.take());
                    self.take(setting, &line.at);
                }
            }
        }
    }

    fn take(&mut self, setting: &'a Setting, at: &'a str) {
        match setting {
            Setting::HostName(name) => self.hostname = self.hostname.or(Some(name)),
            Setting::User(user) => self.user = self.user.or(Some(user)),
            Setting::Port(port) => self.port = self.port.or(Some(*port)),
            Setting::IdentityFile(file) => self.identity_files.push(file),
            Setting::IdentitiesOnly(only) => self.identities_only = self.identities_only.or(Some(*only)),
            Setting::KnownHostsFiles(files) => self.known_hosts_files = self.known_hosts_files.or(Some(files)),
            Setting::AcceptNewHostKeys(yes) => self.accept_new_host_keys = self.accept_new_host_keys.or(Some(*yes)),
            Setting::Proxy(proxy) => self.proxy = self.proxy.or(Some((proxy, at))),
        }
    }

    fn meets(&self, criteria: &[String]) -> Option<bool> {
        let mut verdict = Some(true);
        let mut words = criteria.iter().flat_map(|word| word.splitn(2, '='));
        while let Some(word) = words.next() {
            let (wanted, name) = word.strip_prefix('!').map_or((true, word), |name| (false, name));
            let mut names_host = |host: &str| {
                words.next().map(|list| matches(list.to_ascii_lowercase().split(','), &host.to_ascii_lowercase()))
            };
            let met = match name.to_ascii_lowercase().as_str() {
                "all" => Some(true),
                "canonical" | "final" => None,
                "host" => names_host(&self.hostname()),
                "originalhost" => names_host(self.alias),
                "user" => words.next().map(|list| matches(list.split(','), self.user.unwrap_or(self.local_user))),
                "localuser" => words.next().map(|list| matches(list.split(','), self.local_user)),
                _ => words.next().and(None),
            };
            match met {
                Some(met) if met != wanted => return Some(false),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }
}

fn matches<'a>(patterns: impl Iterator<Item = &'a str> + Clone, name: &str) -> bool {
    let fits = |pattern| WildMatch::new(pattern).matches(name);
    patterns.clone().any(fits) && !patterns.filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}
