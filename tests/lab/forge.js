// node forge.js ADDRESS CERTIFICATE KEY FOLDER
// Serves the folder and its git repositories (smart HTTP, with push) over HTTP/1.1 and HTTP/2.
// Each request goes to the file "record", with its Authorization header.
const fs = require("fs"), {spawn} = require("child_process");
const [address, cert, key, folder] = process.argv.slice(2);
const record = fs.openSync("record", "a");

function serveGit(request, response, path, query) {
    const git = spawn("git", ["http-backend"], {env: {
        PATH: process.env.PATH, GIT_PROJECT_ROOT: folder, GIT_HTTP_EXPORT_ALL: "1",
        REMOTE_USER: "agent", REQUEST_METHOD: request.method, PATH_INFO: path, QUERY_STRING: query,
        CONTENT_TYPE: request.headers["content-type"],
        GIT_PROTOCOL: request.headers["git-protocol"]}});
    const pieces = [];
    request.pipe(git.stdin).on("error", () => {});
    git.stdout.on("data", piece => pieces.push(piece)).on("end", () => {
        const output = Buffer.concat(pieces), end = output.indexOf("\r\n\r\n");
        const lines = output.subarray(0, end).toString().split("\r\n");
        response.writeHead(200, Object.fromEntries(lines.map(line => line.split(": "))));
        response.end(output.subarray(end + 4));
    });
}

function serveFile(request, response, path) {
    const file = folder + decodeURIComponent(path).replace(/\/$/, "/index.html");
    fs.readFile(file, (error, data) => {
        response.writeHead(error ? 404 : 200, {"content-type": "text/html"});
        // An npm package's description names the host of its files.
        const host = request.authority || request.headers.host;
        response.end(!error && path.includes("@") ? `${data}`.replace("example.com", host) : data);
    });
}

function serve(request, response) {
    const [path, query] = request.url.split("?");
    const {method, url, headers: {authorization = null}} = request;
    fs.writeSync(record, JSON.stringify({method, url, authorization}) + "\n");
    (path.includes(".git/") ? serveGit : serveFile)(request, response, path, query);
}

const options = {cert: fs.readFileSync(cert), key: fs.readFileSync(key), allowHTTP1: true};
require("http2").createSecureServer(options, serve).listen(443, address);
