"""GCS and Azure, each against a server on loopback that has just the calls for reading."""

import json
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

TIME = "Mon, 01 Jan 2024 00:00:00 GMT"


def tag(content):
    return md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """The one bucket, or container, is `b`."""

    def do_GET(self):
        url = urlsplit(self.path)
        path, query, objects = unquote(url.path), dict(parse_qsl(url.query)), self.server.objects
        listed = {n: c for n, c in objects.items() if n.startswith(query.get("prefix", ""))}
        if query.get("delimiter"):
            listed = {
                n: c for n, c in listed.items() if "/" not in n[len(query.get("prefix", "")) :]
            }
        if "/storage/v1/" in path:
            self.as_gcs(path.partition("/b/b/o")[2].lstrip("/"), query, listed)
        else:
            self.as_azure(path.removeprefix("/account/b").lstrip("/"), query, listed)

    do_HEAD = do_GET

    def as_gcs(self, name, query, listed):
        items = {
            n: {
                "kind": "storage#object",
                "bucket": "b",
                "name": n,
                "size": len(c),
                "md5Hash": tag(c),
            }
            for n, c in listed.items()
        }
        if not name:
            self.reply(
                200, json.dumps({"kind": "storage#objects", "items": [*items.values()]}).encode()
            )
        elif name not in listed:
            self.reply(404, b"{}")
        else:
            self.reply(200, listed[name] if "alt" in query else json.dumps(items[name]).encode())

    def as_azure(self, name, query, listed):
        if not name:
            blobs = "".join(
                f"<Blob><Name>{n}</Name><Properties><Last-Modified>{TIME}</Last-Modified>"
                f"<Etag>{tag(c)}</Etag><Content-Length>{len(c)}</Content-Length>"
                "<BlobType>BlockBlob</BlobType></Properties></Blob>"
                for n, c in listed.items()
            )
            if query.get("delimiter") and query.get("prefix") == "in":
                blobs = "<BlobPrefix><Name>in/</Name></BlobPrefix>"
            page = f'<EnumerationResults ContainerName="b"><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>'
            self.reply(200, page.encode(), {"Content-Type": "application/xml"})
        elif (content := listed.get(name)) is None:
            self.reply(404, b"", {"x-ms-error-code": "BlobNotFound"})
        else:
            headers = {
                "ETag": f'"{tag(content)}"',
                "Last-Modified": TIME,
                "x-ms-blob-type": "BlockBlob",
            }
            self.reply(
                200,
                content,
                {**headers, "Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"},
            )

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def objects(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, url = {}, f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # With these, neither library looks for credentials or for any other server.
        project.env.update(
            STORAGE_EMULATOR_HOST=url,
            NO_GCE_CHECK="true",
            FSSPEC_GS_TOKEN="anon",
            GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
            AZURE_STORAGE_CONNECTION_STRING=f"AccountName=account;AccountKey=ZHVtbXk=;BlobEndpoint={url}/account",
        )
        yield server.objects
        server.shutdown()


def test_objects_and_listings_are_reads(project, objects):
    project.pipeline("""
        import fsspec
        OPTIONS = {"gs": {"token": "anon"}, "az": {}}
        KEYS = {"cloud": partitions(["gs", "az"])}
        @asset(partitions=KEYS)
        def opened(cloud):
            called(f"opened {cloud}")
            with fsspec.open(f"{cloud}://b/in/a", "r", **OPTIONS[cloud]) as file:
                return file.read()
        @asset(partitions=KEYS)
        def listed(cloud):
            called(f"listed {cloud}")
            return fsspec.filesystem(cloud, **OPTIONS[cloud]).ls("b/in", detail=False)
    """)
    objects["in/a"] = b"1"
    project.barca("get"), project.calls()
    for name, stale in ("in/a", "opened"), ("in/b", "listed"):
        objects[name] = b"2"
        assert not project.json("get")["warnings"]
        assert project.calls() == [f"{stale} az", f"{stale} gs"]
    assert [node["snapshot_of"] for node in project.json("status")["nodes"]] == [[], []]
