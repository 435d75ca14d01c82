//! Who a token stands for, and what its bearer may see and do.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::sharing::Wishes;
use crate::{Digest, Entry, Error, Key, Locator, RequestId, Result, Scope, Team, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    /// Recovering the cluster, and committing its upgrade.
    Operate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bearer {
    Member(Team),
    Admin,
}

/// What a teams file says of one team, besides its tokens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub reads: Arc<[Team]>,
    pub share: Option<u64>,
}

/// All that a node's token files and teams file say. With no token at all, it trusts every caller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keyring {
    /// By their hashes, so that the time of a look-up says nothing about a token.
    tokens: HashMap<Digest, (Bearer, Access)>,
    /// Empty without a teams file.
    teams: BTreeMap<Team, Terms>,
    has_admins: bool,
    is_locked: bool,
}

/// What one call may see and do.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The team that the call acts for.
    pub team: Team,
    /// The teams whose entries it gets where its own has none, in order.
    pub reads: Arc<[Team]>,
    pub scope: Scope,
    pub is_admin: bool,
}

impl Keyring {
    /// One that refuses all tokens but those that are added.
    pub fn locked() -> Keyring {
        Keyring { is_locked: true, ..Keyring::default() }
    }

    pub fn add_team(&mut self, team: Team, terms: Terms) {
        self.teams.insert(team, terms);
    }

    /// Fails with the token's bearer if that is another.
    pub fn add_token(
        &mut self,
        hash: Digest,
        bearer: Bearer,
        access: Access,
    ) -> Result<(), Bearer> {
        let (first, most) = self.tokens.entry(hash).or_insert((bearer, access));
        if *first != bearer {
            return Err(*first);
        }
        *most = access.max(*most);
        self.has_admins |= bearer == Bearer::Admin && access >= Access::Write;
        Ok(())
    }

    pub fn has_teams(&self) -> bool {
        !self.teams.is_empty()
    }

    /// The teams that divide the cache.
    pub fn wishes(&self) -> Wishes {
        let mut wishes = Wishes::from_iter(self.teams.iter().map(|(&team, it)| (team, it.share)));
        let is_of_default = |&(bearer, _): &_| bearer == Bearer::Member(Team::DEFAULT);
        if self.has_teams() && self.tokens.values().any(is_of_default) {
            wishes.entry(Team::DEFAULT).or_default();
        }
        wishes
    }

    /// `acts_for` is the team that the caller names, if it names one.
    pub fn authorize(&self, token: &str, acts_for: Option<&str>, needed: Access) -> Result<Grant> {
        let deny = |why: &str| Err(Error::PermissionDenied(why.into()));
        let found = match self.is_locked {
            true => self.tokens.get(&Digest::of(token.as_bytes())).copied(),
            false => Some((Bearer::Member(Team::DEFAULT), Access::Write)),
        };
        let Some((bearer, access)) = found else {
            return deny(match token {
                "" => "this node needs a token: set TPUCACHE_TOKEN or TPUCACHE_TOKEN_FILE",
                _ => "this node does not know the token",
            });
        };
        // Without admins somebody must still be able to recover.
        let operator = if self.has_admins { Bearer::Admin } else { Bearer::Member(Team::DEFAULT) };
        if access < needed.min(Access::Write) {
            return deny("this call changes something, and the token is only for reading");
        } else if needed == Access::Operate && bearer != operator {
            return deny("this call concerns all teams, and needs an admin's token");
        }
        let (team, scope) = match (bearer, acts_for) {
            (Bearer::Admin, None) => (Team::DEFAULT, Scope::All),
            (Bearer::Admin, Some(name)) => self.team(name).map(|it| (it, Scope::Team(it)))?,
            (Bearer::Member(team), Some(name)) if name != team.name() => {
                return deny(&format!(
                    "the token is of team {team}, and only an admin's acts for another"
                ));
            }
            (Bearer::Member(team), _) => (team, Scope::Team(team)),
        };
        let reads = self.teams.get(&team).map(|terms| terms.reads.clone()).unwrap_or_default();
        Ok(Grant { team, reads, scope, is_admin: bearer == Bearer::Admin })
    }

    fn team(&self, name: &str) -> Result<Team> {
        let mut known = self.teams.keys().copied().chain([Team::DEFAULT]);
        known.find(|team| team.name() == name).ok_or_else(|| {
            Error::invalid(format!("the teams file has no team {:?}", limits::abridge_to(80, name)))
        })
    }
}

impl Default for Grant {
    fn default() -> Grant {
        Grant::of(Team::DEFAULT)
    }
}

impl Grant {
    /// For a member of a team that reads no other.
    pub fn of(team: Team) -> Grant {
        Grant { team, reads: Arc::default(), scope: Scope::Team(team), is_admin: false }
    }

    /// Its own team, and then those that it reads.
    pub fn sources(&self) -> impl Iterator<Item = Team> {
        [self.team].into_iter().chain(self.reads.iter().copied())
    }

    /// A caller's key in each of the teams that may have it.
    pub fn places<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = Key> {
        self.sources().map(|team| key.clone().in_team(team))
    }

    /// The entry that a lookup comes to.
    pub fn find<'a>(&self, catalog: &'a Catalog, locator: &Locator) -> Option<&'a Arc<Entry>> {
        let (entries, may_read) =
            (catalog.entries(), |it: &&Arc<Entry>| self.may_read(catalog, it));
        match locator {
            Locator::Uid(uid) => entries.get(*uid).filter(may_read),
            Locator::Key(key) => self.places(key).find_map(|it| entries.rivals(&it).find(may_read)),
        }
    }

    /// A team that has blocked some bytes does not get them from another either.
    pub fn may_read(&self, catalog: &Catalog, entry: &Entry) -> bool {
        let owner = entry.key.team();
        let is_blocked = || catalog.blocks().get(self.team.own(entry.content())).is_some();
        owner == self.team || (self.reads.contains(&owner) && !is_blocked())
    }

    /// Callers choose their requests' ids, and one team's must not be given another's answer.
    pub fn request_id(&self, given: RequestId) -> RequestId {
        match Digest::in_team(self.team, &given.0).0.first_chunk() {
            Some(&own) if !self.team.is_default() => RequestId(own),
            _ => given,
        }
    }

    /// A node or a leader of protocol 2 would take a team's keys for those of the default team.
    pub fn check_protocol(&self, committed: u32) -> Result<()> {
        match self.sources().all(|team| team.protocol() <= committed) {
            true => Ok(()),
            false => Err(Error::FailedPrecondition(
                "teams are served once the node has joined a cluster that is not in the trial of \
                 an upgrade: see `tpucache status` and `tpucache commit-upgrade`"
                    .into(),
            )),
        }
    }
}
