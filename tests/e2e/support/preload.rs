//! Bulk creation of unpaid orders over raw TCP, which is much faster than `TestClient`.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::client::{TestClient, run_concurrently};

const CONNECTION_COUNT: usize = 500;

/// Buyer ids start with `preload`. A retry for the same buyer returns the existing order.
pub async fn preload_orders(client: &TestClient, sale: &str, order_count: usize) {
    run_concurrently(CONNECTION_COUNT.min(order_count), CONNECTION_COUNT, async |first_buyer| {
        let mut socket = BufReader::new(TcpStream::connect(client.get_address()).await.unwrap());
        let mut buyer_index = first_buyer;
        let mut response = Vec::new();
        while buyer_index < order_count {
            let request = format!(
                "POST /v1/sales/{sale}/orders HTTP/1.1\r\nAuthorization: {}\r\nSeckill-User: preload-{buyer_index}\r\n\r\n",
                client.get_authorization()
            );
            socket.write_all(request.as_bytes()).await.unwrap();
            response.clear();
            socket.read_until(b'}', &mut response).await.unwrap();
            if response.starts_with(b"HTTP/1.1 20") {
                buyer_index += CONNECTION_COUNT;
            }
        }
    })
    .await;
}
