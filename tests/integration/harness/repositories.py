"""A web site with one small package, hello, for each of apt, git, npm and pip."""

import functools
import hashlib
import http.server
import json
import ssl
import subprocess
import tarfile
import zipfile

SITE = "https://packages.example.test"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_apt(root):
    control = ("Package: hello-test\nVersion: 1\nArchitecture: all\nMaintainer: Nobody <a@b.test>\n"
               "Description: a test\n")
    write(root / "debian/source/DEBIAN/control", control)
    subprocess.run(["dpkg-deb", "-Zgzip", "--nocheck", "-b", "source", "hello.deb"],
                   cwd=root / "debian", check=True, capture_output=True)
    package = (root / "debian/hello.deb").read_bytes()
    write(root / "debian/Packages", f"{control}Filename: ./hello.deb\nSize: {len(package)}\n"
                                    f"SHA256: {hashlib.sha256(package).hexdigest()}\n")


def add_git(root):
    subprocess.run("git init -q --bare --template= --initial-branch=main project.git; "
                   "cd project.git; git fast-import --quiet; git update-server-info",
                   input=b"commit refs/heads/main\ncommitter Nobody <a@b.test> 0 +0000\ndata 0\n"
                         b"M 644 inline hello\ndata 5\nhello\n", shell=True, cwd=root, check=True)


def add_npm(root):
    package = {"name": "hello", "version": "1.0.0"}
    write(root / "npm/package/package.json", json.dumps(package))
    write(root / "npm/package/index.js", "hello")
    with tarfile.open(root / "npm/hello.tgz", "w:gz") as archive:
        archive.add(root / "npm/package", "package")
    write(root / "npm/hello", json.dumps({
        "name": "hello", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": package | {"dist": {"tarball": f"{SITE}/npm/hello.tgz"}}}}))


def add_pip(root):
    name = "hello-1-py3-none-any.whl"
    write(root / "simple/hello/index.html", f'<!DOCTYPE html><a href="/{name}">{name}</a>')
    with zipfile.ZipFile(root / name, "w") as wheel:
        wheel.writestr("hello.py", "hello")
        wheel.writestr("hello-1.dist-info/METADATA", "Name: hello\nVersion: 1\n")
        wheel.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("hello-1.dist-info/RECORD", "")


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def serve_repositories(internet, root, *addresses):
    """On ports 80 and 443. Returns the certificate, which is for *.example.test."""
    def serve(wrap, stream):
        with wrap(stream) as wrapped:
            Handler(wrapped, ("", 0), None, directory=root)

    write(root / "hello", "hello\n")
    for add in (add_apt, add_git, add_npm, add_pip):
        add(root)
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                   "-subj /CN=test -addext subjectAltName=DNS:*.example.test -keyout key "
                   "-out certificate".split(), cwd=root, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(root / "certificate", root / "key")
    with_tls = functools.partial(context.wrap_socket, server_side=True)
    for address in addresses:
        internet.serve(functools.partial(serve, lambda stream: stream), address, 80)
        internet.serve(functools.partial(serve, with_tls), address, 443)
    return (root / "certificate").read_bytes()
