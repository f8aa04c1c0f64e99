//! The imaginary shop whose logs are generated.

pub struct Service {
    pub name: &'static str,
    /// Its share of the traffic, relative to the others.
    pub weight: u32,
    pub hosts: u32,
    pub median_latency_ms: f64,
    pub median_bytes: f64,
    pub failure_rate: f64,
    /// Methods and paths, the most used first. A path that ends in a slash takes an id.
    pub routes: &'static [(&'static str, &'static str)],
}

pub const SERVICES: [Service; 6] = [
    Service {
        name: "storefront",
        weight: 40,
        hosts: 12,
        median_latency_ms: 18.0,
        median_bytes: 24_000.0,
        failure_rate: 0.002,
        routes: &[("GET", "/home"), ("GET", "/static/app.js"), ("GET", "/static/app.css"), ("GET", "/offers")],
    },
    Service {
        name: "catalog",
        weight: 27,
        hosts: 8,
        median_latency_ms: 35.0,
        median_bytes: 6_000.0,
        failure_rate: 0.004,
        routes: &[("GET", "/products/"), ("GET", "/categories/"), ("GET", "/reviews/"), ("POST", "/reviews/")],
    },
    Service {
        name: "search",
        weight: 15,
        hosts: 6,
        median_latency_ms: 90.0,
        median_bytes: 11_000.0,
        failure_rate: 0.012,
        routes: &[("GET", "/search"), ("GET", "/search/suggest")],
    },
    Service {
        name: "cart",
        weight: 9,
        hosts: 4,
        median_latency_ms: 28.0,
        median_bytes: 1_500.0,
        failure_rate: 0.006,
        routes: &[("GET", "/cart"), ("PUT", "/cart/items/"), ("DELETE", "/cart/items/")],
    },
    Service {
        name: "accounts",
        weight: 6,
        hosts: 3,
        median_latency_ms: 55.0,
        median_bytes: 900.0,
        failure_rate: 0.003,
        routes: &[("POST", "/login"), ("GET", "/account"), ("POST", "/logout")],
    },
    Service {
        name: "checkout",
        weight: 3,
        hosts: 3,
        median_latency_ms: 240.0,
        median_bytes: 2_200.0,
        failure_rate: 0.03,
        routes: &[("POST", "/checkout"), ("POST", "/checkout/payment"), ("GET", "/orders/")],
    },
];
