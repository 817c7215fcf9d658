//! A static file server on loopback, as a release page is.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

/// It serves one folder until the test process ends.
pub struct FileServer {
    /// The folder's URL, without a slash at the end.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// What a client has asked.
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    /// Its path, or its whole URL if the server is asked as a proxy.
    pub path: String,
    /// Its lines before the body.
    pub head: String,
}

/// Writes a whole answer. More headers may follow in `status`.
pub fn reply(stream: &mut TcpStream, status: &str, body: &[u8]) {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

impl FileServer {
    /// Creates `dir`, and serves it.
    pub fn start(dir: &Path) -> Self {
        std::fs::create_dir_all(dir).unwrap();
        let dir = dir.to_owned();
        Self::answering(
            move |request, stream| match std::fs::read(dir.join(&request.path[1..])) {
                Ok(body) => reply(stream, "200 OK", &body),
                Err(_) => reply(stream, "404 Not Found", b""),
            },
        )
    }

    /// A server that leaves each request to `answer`, in a thread of its own.
    pub fn answering(answer: impl Fn(&Request, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (answer, log) = (Arc::new(answer), Arc::clone(&requests));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let mut log = log.lock().unwrap();
                let request = Request {
                    number: log.len(),
                    path: path.clone(),
                    head: head.join("\n"),
                };
                log.push(path);
                let answer = Arc::clone(&answer);
                std::thread::spawn(move || answer(&request, &mut stream));
            }
        });
        Self { url, requests }
    }

    /// The paths that have been asked for.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
