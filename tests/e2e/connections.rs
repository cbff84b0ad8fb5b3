//! Connection reuse after an error that is sent before the request's body has arrived.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

/// Reads up to the end of a JSON body.
async fn read_response(stream: &mut TcpStream) -> String {
    let mut response = Vec::new();
    while !response.ends_with(b"}") {
        assert!(stream.read_buf(&mut response).await.unwrap() > 0, "the connection was closed");
    }
    String::from_utf8(response).unwrap()
}

#[tokio::test]
async fn early_error_keeps_the_connection_usable_or_announces_its_close() {
    let mut deployment = Deployment::new_embedded();
    let client = deployment.start_server().await;
    let buyer = format!("Bearer {}", deployment.sign_token("ana").await);
    let body = " ".repeat(200_000);
    for (path, authorization, status) in
        [("sales/mug", "wrong", "401"), ("sales/mug", &*buyer, "403"), ("none", "", "404")]
    {
        let head = format!(
            "PUT /v1/{path} HTTP/1.1\r\nAuthorization: {authorization}\r\nContent-Length: {}\r\n",
            body.len()
        );
        let mut stream = TcpStream::connect(client.get_address()).await.unwrap();
        for _ in 0..10 {
            stream.write_all(format!("{head}\r\n").as_bytes()).await.unwrap();
            stream.write_all(body.as_bytes()).await.unwrap();
            let response = read_response(&mut stream).await;
            assert_contains(&response, status);
            if response.contains("connection: close") {
                stream = TcpStream::connect(client.get_address()).await.unwrap();
            }
        }
        for last_header in ["", "Expect: 100-continue\r\n"] {
            let mut stream = TcpStream::connect(client.get_address()).await.unwrap();
            stream.write_all(format!("{head}{last_header}\r\n").as_bytes()).await.unwrap();
            let response = read_response(&mut stream).await;
            assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
            assert_contains(&response, "connection: close");
        }
    }
}
