//! A small web shop with one clear fault, for demonstrations.

use crate::{
    Call, Endpoint, Entry, Fault, FaultKind, Mode, Noise, Repeat, Role, Service, Simulation,
    System, Timing, Traffic, When,
};

const SERVICES: [&str; 8] =
    ["storefront", "catalog", "cart", "checkout", "inventory", "payment", "shipping", "email"];
const STOREFRONT: usize = 0;
const CATALOG: usize = 1;
const CART: usize = 2;
const CHECKOUT: usize = 3;
const INVENTORY: usize = 4;
const PAYMENT: usize = 5;
const SHIPPING: usize = 6;
const EMAIL: usize = 7;

impl Simulation {
    /// Ten minutes of a web shop at 20 traces a second. For one minute from the seventh, `payment`
    /// takes about 400 ms longer to charge a card. The seed changes the traffic, not the shop.
    pub fn shop(seed: u64) -> Self {
        let noise = Noise {
            shared_wander: 0.04,
            pod_wander: 0.04,
            wander_seconds: 60.0,
            stray_pause_chance: 3e-4,
            stray_pause: 0.004,
            collection_rate: 0.05,
            collection_pause: 0.008,
            ..Noise::default()
        };
        let fault = Fault::new(FaultKind::SlowCalls { seconds: 0.4 }, PAYMENT, 420.0, 60.0);
        let traffic = Traffic::steady(20.0, 600.0);
        Self { seed, system: system(), traffic, noise, faults: vec![fault], changes: Vec::new() }
    }
}

fn system() -> System {
    use Role::{Grpc, Http, Internal, Query};

    let mut endpoints = Vec::new();
    let mut add = |service, role, name: &str, millis: f64, calls: &[Call]| {
        let work = Timing { tail_chance: 0.01, ..Timing::new(millis / 1e3, 0.25) };
        let mut endpoint = Endpoint::new(service, role, name, work, calls.to_vec());
        match role {
            Query => endpoint.detail = name.into(),
            Role::Consumer { .. } => endpoint.client_name = format!("send {}", endpoint.detail),
            _ => {}
        }
        endpoints.push(endpoint);
        Call::to(endpoints.len() - 1)
    };
    let parallel = |call| Call { mode: Mode::Parallel, ..call };
    let per_item = |call| Call { repeat: Repeat::UpTo(4), ..call };

    let cached = add(CATALOG, Query, "GET", 0.2, &[]);
    let select = add(CATALOG, Query, "SELECT products", 2.5, &[]);
    let on_miss = Call { when: When::Chance(0.2), ..select };
    let product = add(CATALOG, Grpc, "shop.Catalog/GetProduct", 0.6, &[cached, on_miss]);
    let rank = add(CATALOG, Internal, "rank results", 3.0, &[]);
    let search = add(CATALOG, Grpc, "shop.Catalog/Search", 1.5, &[select, rank]);

    let read = add(CART, Query, "HGETALL", 0.3, &[]);
    let write = add(CART, Query, "HSET", 0.3, &[]);
    let cart = add(CART, Grpc, "shop.Cart/GetCart", 0.8, &[read]);
    let add_item = add(CART, Grpc, "shop.Cart/AddItem", 1.0, &[read, write]);

    let count = add(INVENTORY, Query, "SELECT stock", 1.2, &[]);
    let update = add(INVENTORY, Query, "UPDATE stock", 3.0, &[]);
    let stock = add(INVENTORY, Grpc, "shop.Inventory/CheckStock", 0.7, &[count]);
    let reserve = add(INVENTORY, Grpc, "shop.Inventory/Reserve", 1.0, &[per_item(update)]);

    let charge = add(PAYMENT, Grpc, "shop.Payment/Charge", 25.0, &[]);
    let quote = add(SHIPPING, Grpc, "shop.Shipping/Quote", 4.0, &[]);
    let queue = Role::Consumer { lag: Timing::new(0.03, 0.5) };
    let confirm = add(EMAIL, queue, "process confirmations", 120.0, &[]);
    let insert = add(CHECKOUT, Query, "INSERT orders", 4.0, &[]);
    let steps = [cart, reserve, parallel(quote), charge, insert, confirm];
    let order = add(CHECKOUT, Grpc, "shop.Checkout/PlaceOrder", 2.0, &steps);

    let render = add(STOREFRONT, Internal, "render page", 2.0, &[]);
    let pages: [(&str, f64, &[Call]); 5] = [
        ("GET /products/{id}", 40.0, &[product, parallel(stock), render]),
        ("GET /search", 25.0, &[search, render]),
        ("GET /cart", 13.0, &[cart, parallel(per_item(product)), quote, render]),
        ("POST /cart", 12.0, &[stock, add_item]),
        ("POST /checkout", 10.0, &[order, render]),
    ];
    let entries = pages.map(|(name, weight, calls)| Entry {
        endpoint: add(STOREFRONT, Http, name, 1.2, calls).target,
        weight,
        orphan_share: 0.0,
    });
    System {
        services: SERVICES.map(|name| Service::new(name, 2)).into(),
        endpoints,
        entries: entries.into(),
        network: Timing::new(2e-4, 0.25),
        detailed: true,
    }
}
