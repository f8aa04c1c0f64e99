//! Scrolls: the shards keep their views, and each page goes on after the last hit of the one before.
//! The coordinator that opened a scroll keeps its place, and the others pass its requests on.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_agg_core::search::{Cursor, RenderOptions, SearchRequest};
use shardfold_cluster::{NodeId, Right, Rights};
use shardfold_model::json::FromJson;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::CoordinatorNode;
use uuid::Uuid;

use super::session::Session;
use super::{Search, SearchResponse};
use crate::{Coordinator, offload};

/// Shards keep a view this much longer than its scroll, so that it outlasts the slowest shard's part of a page.
const KEEP_ALIVE_MARGIN: Duration = Duration::from_mins(1);

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The scrolls that this coordinator opened.
#[derive(Default)]
pub(crate) struct Scrolls(Mutex<HashMap<Uuid, Open>>);

struct Open {
    /// To anyone else, and to the owner once its rights have changed, the scroll does not exist.
    owner: Rights,
    pages: Arc<tokio::sync::Mutex<Pages>>,
    keep_alive: Duration,
    last_used: Instant,
}

/// A search that is read a page at a time.
pub(super) struct Pages {
    pub session: Session,
    /// The request for the next page.
    pub request: Arc<SearchRequest>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NextPage {
    id: Uuid,
    keep_alive: Option<Duration>,
    render: RenderOptions,
    rights: Rights,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Clearing {
    /// `None` for all.
    ids: Option<HashSet<Uuid>>,
    rights: Rights,
}

impl Coordinator {
    /// The next page, as JSON. `keep_alive` replaces the time for which the scroll may lie unused.
    pub async fn next_page(
        &self,
        id: &str,
        keep_alive: Option<Duration>,
        render: RenderOptions,
        rights: &Rights,
    ) -> Result<Bytes> {
        let (id, opener) = parse_id(id)?;
        keep_alive.map(|keep_alive| self.check_keep_alive(keep_alive)).transpose()?;
        let next = NextPage { id, keep_alive, render, rights: rights.clone() };
        if self.placement.is_own(&opener) {
            return self.own_page(next).await;
        }
        let (metadata, request) = (self.metadata.snapshot(), serde_json::to_vec(&next)?.into());
        let opener = metadata.live_member(&opener).ok_or_else(|| missing(id))?;
        self.placement.on_peer(opener, async move |peer| peer.scroll(request).await).await
    }

    /// Frees the scrolls with these ids, or all for `_all`, and counts those that were open. Only an administrator of
    /// the cluster frees those of others.
    pub async fn free_scrolls(&self, ids: &[String], rights: &Rights) -> Result<u64> {
        let all = ids.iter().any(|id| id == "_all");
        let (ids, openers): (_, HashSet<_>) =
            ids.iter().filter(|_| !all).map(|id| parse_id(id)).collect::<Result<_>>()?;
        let clearing = Clearing { ids: (!all).then_some(ids), rights: rights.clone() };
        let (metadata, request) = (self.metadata.snapshot(), Bytes::from(serde_json::to_vec(&clearing)?));
        let mut calls = Vec::new();
        for member in self.other_coordinators(&metadata).filter(|member| all || openers.contains(&member.id)) {
            let request = request.clone();
            calls.push(self.placement.on_peer(member, async move |peer| peer.clear_scrolls(request).await));
        }
        let own = self.clear_own_scrolls(&clearing);
        // The scrolls of a node that does not answer lapse by themselves.
        Ok(own + join_all(calls).await.into_iter().flatten().sum::<u64>())
    }

    pub(crate) async fn own_page(&self, NextPage { id, keep_alive, render, rights }: NextPage) -> Result<Bytes> {
        let start = Instant::now();
        let (pages, keep_alive) = self.scrolls.touch(id, keep_alive, &rights)?;
        let response = self.page(&mut *pages.lock().await, id, keep_alive, render, start).await;
        // The time that a page takes does not count as lying unused.
        if let Some(open) = self.scrolls.0.lock().get_mut(&id) {
            open.last_used = Instant::now();
        }
        // The scroll has moved on, so a refusal for lack of memory would lose the page.
        let response = response?;
        offload(response.weight(), move || Ok(serde_json::to_vec(&response)?.into())).await
    }

    pub(crate) fn clear_own_scrolls(&self, Clearing { ids, rights }: &Clearing) -> u64 {
        let may_clear = |open: &Open| open.owner.identity() == rights.identity() || rights.allows(Right::Admin, "*");
        let is_named = |id: &Uuid| ids.as_ref().is_none_or(|ids| ids.contains(id));
        let cleared: Vec<_> = self.scrolls.0.lock().extract_if(|id, open| is_named(id) && may_clear(open)).collect();
        cleared.iter().filter(|(_, open)| open.is_alive()).count() as u64
    }

    pub(super) async fn open_scroll(
        &self,
        search: Search,
        keep_alive: Duration,
        start: Instant,
    ) -> Result<SearchResponse> {
        self.check_keep_alive(keep_alive)?;
        let limit = self.metadata.snapshot().settings.max_open_scrolls();
        drop(self.scrolls.make_room(limit)?);
        let (id, render, owner) = (Uuid::new_v4(), search.render, search.scope.options.rights.clone());
        let mut pages = self.pages(search).await?;
        let response = self.page(&mut pages, id, keep_alive, render, start).await?;
        let open = Open { owner, pages: Arc::new(pages.into()), keep_alive, last_used: Instant::now() };
        // Others may have opened meanwhile.
        self.scrolls.make_room(limit)?.insert(id, open);
        Ok(response)
    }

    pub(super) async fn pages(&self, mut search: Search) -> Result<Pages> {
        let refuse = |what: &str| Err(Error::new(ErrorKind::Validation, format!("{what} in a scroll context")));
        let number = |key: &str| search.body.get(key).and_then(i64::from_json);
        if number("size") == Some(0) {
            return refuse("[size] cannot be [0]");
        }
        if number("from").is_some_and(|from| from > 0) {
            return refuse("[from] is not allowed");
        }
        if search.body.contains_key("search_after") {
            return refuse("[search_after] is not allowed");
        }
        if search.body.insert("track_total_hits".to_owned(), true.into()).is_some_and(|given| given == false) {
            return refuse("[track_total_hits] cannot be turned off");
        }
        let (session, request) = self.prepare(self.resolve(&search.scope)?, search).await?;
        Ok(Pages { session, request })
    }

    async fn page(
        &self,
        pages: &mut Pages,
        id: Uuid,
        keep_alive: Duration,
        render: RenderOptions,
        start: Instant,
    ) -> Result<SearchResponse> {
        pages.session.keep_alive = keep_alive.saturating_add(KEEP_ALIVE_MARGIN);
        let (response, last_hit) = self.answer(&mut pages.session, Arc::clone(&pages.request), render, start).await?;
        pages.turn(last_hit).await?;
        Ok(SearchResponse {
            scroll_id: Some(format!("{}{}", id.simple(), self.placement.membership().id())),
            ..response
        })
    }

    fn check_keep_alive(&self, keep_alive: Duration) -> Result<()> {
        let limit = self.metadata.snapshot().settings.max_keep_alive();
        if keep_alive > limit {
            return Err(Error::illegal_argument(format!(
                "Keep alive for the scroll ({keep_alive:?}) is too large; [search.max_keep_alive] is {limit:?}"
            )));
        }
        Ok(())
    }
}

impl Pages {
    /// Call once a page has succeeded, so that one which failed can be asked for again.
    pub async fn turn(&mut self, last_hit: Option<Cursor>) -> Result<()> {
        self.session.pinned = true;
        if let Some(cursor) = last_hit {
            let (request, weight) = (self.request.clone(), if self.request.is_large() { usize::MAX } else { 0 });
            self.request = Arc::new(offload(weight, move || request.continued_after(cursor)).await?);
        }
        Ok(())
    }
}

impl Scrolls {
    /// Frees the requests of lapsed scrolls, until the coordinator is dropped.
    pub(crate) async fn sweep(coordinator: Weak<Coordinator>) {
        while let Some(coordinator) = tokio::time::sleep(SWEEP_INTERVAL).map(|()| coordinator.upgrade()).await {
            let lapsed: Vec<_> = coordinator.scrolls.0.lock().extract_if(|_, open| !open.is_alive()).collect();
            drop(lapsed);
        }
    }

    fn make_room(&self, limit: usize) -> Result<parking_lot::MutexGuard<'_, HashMap<Uuid, Open>>> {
        let mut scrolls = self.0.lock();
        scrolls.retain(|_, open| open.is_alive());
        if scrolls.len() >= limit {
            let reason = format!("{limit} scrolls are open; clear some, or raise [search.max_open_scroll_context]");
            return Err(Error::new(ErrorKind::Rejected, reason));
        }
        Ok(scrolls)
    }

    fn touch(
        &self,
        id: Uuid,
        keep_alive: Option<Duration>,
        rights: &Rights,
    ) -> Result<(Arc<tokio::sync::Mutex<Pages>>, Duration)> {
        let mut scrolls = self.0.lock();
        let open =
            scrolls.get_mut(&id).filter(|open| open.is_alive() && open.owner == *rights).ok_or_else(|| missing(id))?;
        open.keep_alive = keep_alive.unwrap_or(open.keep_alive);
        open.last_used = Instant::now();
        Ok((Arc::clone(&open.pages), open.keep_alive))
    }
}

impl Open {
    fn is_alive(&self) -> bool {
        let is_being_read = Arc::strong_count(&self.pages) > 1;
        is_being_read || self.last_used.elapsed() <= self.keep_alive
    }
}

/// A `_scroll_id` is the scroll's own id, followed by that of the node which opened it.
fn parse_id(text: &str) -> Result<(Uuid, NodeId)> {
    let parts = text.split_at_checked(uuid::fmt::Simple::LENGTH);
    let parsed = parts.and_then(|(id, node)| Some((Uuid::try_parse(id).ok()?, node.into())));
    parsed.ok_or_else(|| Error::illegal_argument("Cannot parse scroll id; send the last [_scroll_id]"))
}

fn missing(id: Uuid) -> Error {
    let reason = format!("the scroll [{}] has expired or was cleared; start the search again", id.simple());
    Error::new(ErrorKind::SearchContextMissing, reason)
}
