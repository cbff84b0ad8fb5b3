//! Maps a method and a path to an endpoint.

use std::collections::BTreeMap;

use hyper::Method;

use super::{
    endpoint::Endpoint,
    http::problem::{ErrorCode, Problem},
    request_context::PathParams,
    routes::list_endpoints,
};

/// Maps a path to its endpoints, each with its index in [`list_endpoints`].
pub struct Router(matchit::Router<Vec<(usize, &'static Endpoint)>>);

impl Router {
    pub fn new() -> Self {
        let mut endpoints_by_path = BTreeMap::<_, Vec<_>>::new();
        for (index, endpoint) in list_endpoints().enumerate() {
            endpoints_by_path.entry(endpoint.path).or_default().push((index, endpoint));
        }
        let mut router = matchit::Router::new();
        for (path, endpoints) in endpoints_by_path {
            router.insert(path, endpoints).expect("the paths do not overlap");
        }
        Self(router)
    }

    pub fn find_endpoint<'a>(
        &self,
        method: &Method,
        path: &'a str,
    ) -> Result<(usize, &'static Endpoint, PathParams<'a>), Problem> {
        let matched = self
            .0
            .at(path)
            .map_err(|_| Problem::new(ErrorCode::NotFound, "there is no such route"))?;
        let mut params = PathParams::default();
        params
            .0
            .iter_mut()
            .zip(matched.params.iter())
            .for_each(|(param, (_, value))| *param = value);

        // hyper omits the body of a response to `HEAD`.
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let endpoints = matched.value;
        match endpoints.iter().find(|(_, endpoint)| endpoint.method == method) {
            Some(&(index, endpoint)) => Ok((index, endpoint, params)),
            None => Err(Problem::new_method_not_allowed(
                endpoints.iter().map(|(_, endpoint)| endpoint.method.as_str()),
            )),
        }
    }
}
