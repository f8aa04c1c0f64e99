//! Calls on etcd, which move to the next endpoint and log in again as needed. A call may take effect twice.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::{Notify, OnceCell, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::EtcdOptions;
use super::proto::auth_client::AuthClient;
use super::proto::kv_client::KvClient;
use super::proto::lease_client::LeaseClient;
use super::proto::watch_client::WatchClient;
use super::proto::*;

/// How long a call is tried for. It outlasts an election in etcd.
const PATIENCE: Duration = Duration::from_secs(5);
/// Short enough to try further endpoints within a lease. It grows with every round, in case etcd is only slow.
const FIRST_ATTEMPT: Duration = Duration::from_secs(1);
const ROUND_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Client {
    endpoints: Vec<Endpoint>,
    login: Option<(String, String)>,
    connection: watch::Sender<Arc<Connection>>,
    /// Why the last call gave up, unless etcd has answered since.
    outage: Mutex<Option<Error>>,
}

struct Connection {
    endpoint: usize,
    channel: Channel,
    token: OnceCell<AsciiMetadataValue>,
}

#[derive(Clone)]
struct Headers(Option<AsciiMetadataValue>);

type Service = InterceptedService<Channel, Headers>;

impl Client {
    /// Its connections run on the runtime that it is made and called on.
    pub fn new(options: &EtcdOptions) -> Result<Self> {
        let endpoints = options.endpoints.iter().map(|url| endpoint(url, options)).collect::<Result<Vec<_>>>()?;
        if endpoints.is_empty() {
            return Err(Error::illegal_argument("no etcd endpoint is given"));
        }
        let connection = watch::Sender::new(Connection::new(&endpoints, 0));
        Ok(Self { endpoints, login: options.login.clone(), connection, outage: Mutex::default() })
    }

    /// Fails at once during an outage, so that requests do not queue to find out. Renewals of the lease keep trying.
    pub fn check_reachable(&self) -> Result<()> {
        self.outage.lock().clone().map_or(Ok(()), Err)
    }

    pub async fn txn(&self, request: TxnRequest) -> Result<TxnResponse> {
        self.counted_txn(request).await.map(|(response, _)| response)
    }

    /// Also returns how many times the request was sent.
    pub async fn counted_txn(&self, request: TxnRequest) -> Result<(TxnResponse, u32)> {
        let mut attempts = 0;
        let send = |service| {
            attempts += 1;
            let (mut client, request) = (KvClient::new(service).max_decoding_message_size(usize::MAX), request.clone());
            async move { Ok(client.txn(request).await?.into_inner()) }
        };
        let response = self.call(send).await?;
        Ok((response, attempts))
    }

    pub async fn compact(&self, revision: i64) -> Result<()> {
        self.call(|service| async move { KvClient::new(service).compact(CompactRequest { revision }).await.map(drop) })
            .await
    }

    pub async fn grant(&self, lifetime: Duration) -> Result<i64> {
        let request = GrantRequest { seconds: lifetime.as_secs() as i64 };
        self.call(|service| async move { Ok(LeaseClient::new(service).lease_grant(request).await?.into_inner().id) })
            .await
    }

    /// The lease's lifetime counts from no earlier than the instant returned. `None` if it has expired.
    pub async fn renew(&self, id: i64) -> Result<Option<Instant>> {
        self.call(|service| async move {
            let sent = Instant::now();
            let mut answers = LeaseClient::new(service).lease_keep_alive(stream::iter([LeaseRequest { id }])).await?;
            let answer = answers.get_mut().message().await?.ok_or_else(|| Status::unavailable("it hung up"))?;
            Ok((answer.seconds > 0).then_some(sent))
        })
        .await
    }

    pub async fn revoke(&self, id: i64) -> Result<()> {
        self.call(|service| async move { LeaseClient::new(service).lease_revoke(LeaseRequest { id }).await.map(drop) })
            .await
    }

    /// Notifies after every change in the range, and whenever one may have been missed. Never returns. Each watch
    /// starts at the present, so compaction does not concern it.
    pub async fn watch(&self, range: Range, changed: &Notify) {
        let mut connections = self.connection.subscribe();
        loop {
            let connection = connections.borrow_and_update().clone();
            let follow = async {
                let requests = stream::iter([WatchRequest { create: Some(range.clone()) }]).chain(stream::pending());
                let mut client =
                    WatchClient::new(self.service(&connection).await?).max_decoding_message_size(usize::MAX);
                let mut answers = client.watch(requests).await?.into_inner();
                while answers.message().await?.is_some_and(|answer| !answer.canceled) {
                    changed.notify_one();
                }
                Ok::<_, Status>(())
            };
            tokio::select! {
                _ = follow => {}
                _ = connections.changed() => {}
            }
            sleep(ROUND_PAUSE).await;
        }
    }

    async fn call<T, F: Future<Output = Result<T, Status>>>(&self, mut send: impl FnMut(Service) -> F) -> Result<T> {
        let (deadline, mut attempts) = (Instant::now() + PATIENCE, 0);
        loop {
            let connection = self.connection.borrow().clone();
            let limit = FIRST_ATTEMPT * (1 + attempts / self.endpoints.len() as u32).min(3);
            let attempt = timeout(limit, async { send(self.service(&connection).await?).await }).await;
            let status = match attempt.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time"))) {
                Ok(answer) => {
                    *self.outage.lock() = None;
                    return Ok(answer);
                }
                Err(status) => status,
            };
            let (url, cause) = (self.endpoints[connection.endpoint].uri(), cause(&status));
            if !is_passing(&status) {
                return Err(unavailable(format!("etcd at {url} refused a request: {cause}")));
            }
            self.abandon(&connection);
            attempts += 1;
            if Instant::now() >= deadline && attempts as usize >= self.endpoints.len() {
                let error =
                    unavailable(format!("etcd at {url} cannot be reached ({cause}); try again when it is back"));
                return Err(self.outage.lock().insert(error).clone());
            }
            if (attempts as usize).is_multiple_of(self.endpoints.len()) {
                sleep(ROUND_PAUSE).await;
            }
        }
    }

    async fn service(&self, connection: &Connection) -> Result<Service, Status> {
        let service = |token| InterceptedService::new(connection.channel.clone(), Headers(token));
        let Some((name, password)) = &self.login else { return Ok(service(None)) };
        let log_in = || async {
            let request = LoginRequest { name: name.clone(), password: password.clone() };
            let token = AuthClient::new(service(None)).authenticate(request).await?.into_inner().token;
            token.parse().map_err(|_| Status::invalid_argument("its token is not text"))
        };
        Ok(service(Some(connection.token.get_or_try_init(log_in).await?.clone())))
    }

    /// Even a lone endpoint gets a new connection, since TCP can take minutes to notice that a partition has healed.
    fn abandon(&self, failed: &Arc<Connection>) {
        self.connection.send_if_modified(|current| {
            let is_in_use = Arc::ptr_eq(current, failed);
            if is_in_use {
                *current = Connection::new(&self.endpoints, (failed.endpoint + 1) % self.endpoints.len());
            }
            is_in_use
        });
    }
}

impl Connection {
    fn new(endpoints: &[Endpoint], endpoint: usize) -> Arc<Self> {
        Arc::new(Self { endpoint, channel: endpoints[endpoint].connect_lazy(), token: OnceCell::new() })
    }
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        // Makes a member that is cut off from the others fail at once.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("token", token.clone());
        }
        Ok(request)
    }
}

pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::MetadataUnavailable, reason)
}

fn endpoint(url: &str, options: &EtcdOptions) -> Result<Endpoint> {
    if url.contains('@') {
        return Err(Error::illegal_argument("an etcd URL must not hold a user or a password"));
    }
    let unfit = || Error::illegal_argument(format!("[{url}] is not an etcd URL such as http://127.0.0.1:2379"));
    let endpoint = Endpoint::from_shared(url.to_owned()).map_err(|_| unfit())?.connect_timeout(PATIENCE);
    match (endpoint.uri().scheme_str(), &options.tls) {
        (Some("http"), None) => Ok(endpoint),
        (Some("https"), Some(tls)) => endpoint.tls_config(tls.clone()).map_err(|error| {
            Error::illegal_argument(format!("cannot set up TLS for {url}: {}", error.source().unwrap_or(&error)))
        }),
        (Some("http"), Some(_)) => Err(Error::illegal_argument(format!("TLS is set up for etcd; use https in {url}"))),
        (Some("https"), None) => Err(Error::illegal_argument(format!("{url} needs the certificate of etcd's CA"))),
        _ => Err(unfit()),
    }
}

/// Whether another connection, with a new token, may fare better.
fn is_passing(status: &Status) -> bool {
    use Code::*;
    matches!(status.code(), Unavailable | Unknown | Cancelled | DeadlineExceeded | Internal | Unauthenticated)
        || status.message().contains("revision of auth store is old")
}

fn cause(status: &Status) -> String {
    let deepest = std::iter::successors(status.source(), |&error| error.source()).last();
    deepest.map_or_else(|| status.message().to_owned(), ToString::to_string)
}
