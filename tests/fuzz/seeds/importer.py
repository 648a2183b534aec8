"""Each call of tar(), document() or copy() makes the next blob. They are numbered from 0."""

import json

from fuzz.seeds import damage, pack, steps

ROOT, DOCKER, OCI = range(3)
FOLDER, PIPE, FILE = range(3)
PLAIN, GZIP, ZSTD = range(3)


def entry(kind, name, link="", data=b"", changes=()):
    return pack("BcB", 0, kind.encode(), len(changes)) + damage(*changes) + (
        f"{name}\0{link}\0".encode() + data)


def pax(**fields):
    lines = (f" {key.replace('_', '.')}={value}\n" for key, value in fields.items())
    return entry("x", "pax", data="".join(f"{len(line) + 4:04}{line}" for line in lines).encode())


def member(blob, name=None):
    return pack("BB", 1, blob) + (name or f"blobs/sha256/{digest(blob)}").encode()


def tar(*entries):
    return steps(*entries, b"\2")


def document(value):
    return b"\3" + json.dumps(value, separators=",:").encode()


def copy(blob, method, lost=0):
    return pack("BBHB", 4, blob, lost, method)


def digest(blob):
    return "@" + chr(ord("0") + blob)


def described(blob, **fields):
    return {"digest": "sha256:" + digest(blob), **fields}


def image(reader, form, *blobs, tag=b""):
    return steps(pack("BB", reader, form) + tag, *blobs)


def configuration(*layers, **fields):
    return document({"os": "linux", "config": {"Env": ["A=b"], "User": "u", "Cmd": None},
                     "rootfs": {"diff_ids": [described(layer)["digest"] for layer in layers]},
                     **fields})


def seeds():
    lower = tar(entry("5", "d/"), entry("0", "./d/f", data=b"contents"), entry("1", "h", "d/f"),
                entry("2", "s", "/d/../d"), entry("0", "s/g"), entry("3", "e/null"),
                entry("6", "p"))
    upper = tar(entry("0", "d/.wh..wh..opq"), entry("0", ".wh.p"), entry("5", "e"),
                entry("1", "h2", "h"), entry("0", "s", data=b"x"))
    for method in PLAIN, GZIP, ZSTD:
        yield f"root-{method}", image(ROOT, PIPE, lower, copy(0, method))
        yield f"cut-{method}", image(ROOT, FILE, lower, copy(0, method, 9 if method else 1024))
    for name, entries in {
        "long": [pax(path="é/" + "n" * 120, linkpath="t" * 120, uid=3000000), entry("2", "l", "t")],
        "attributes": [pax(SCHILY_xattr_user_a="b", SCHILY_xattr_trusted_overlay_x="y"),
                       entry("0", "etc/a")],
        "sparse": [pax(GNU_sparse_size=9000, GNU_sparse_map="100,1"), entry("0", "s", data=b"x")],
        "upwards": [entry("0", "a/../../b")],
        "link-loop": [entry("2", "a", "a"), entry("0", "a/b")],
        "bad-links": [entry("5", "a"), entry("1", "b", "a")],
        "under-file": [entry("0", "a"), entry("0", "a/b")],
    }.items():
        yield name, image(ROOT, FILE, tar(*entries))

    listed = {"Config": digest(2) + ".json", "RepoTags": ["a/b:1"], "Layers": ["0/l", "1/l"]}
    docker = [lower, upper, configuration(0, 1), document([listed, {"RepoTags": ["c:2"]}]),
              tar(member(0, "first"), entry("2", "0/l", "../first"), member(1, "second"),
                  entry("1", "1/l", "second"), member(2, digest(2) + ".json"),
                  member(3, "manifest.json"))]
    yield "docker", image(DOCKER, FILE, *docker, copy(4, GZIP), tag=b"b:1")
    yield "ambiguous", image(DOCKER, FILE, *docker)

    def oci(form, **fields):
        platforms = [described(3, platform={"os": "plan9"}), described(3)]
        tagged = described(4, annotations={"org.opencontainers.image.ref.name": "1"})
        return image(OCI, form, lower, copy(0, ZSTD), configuration(0, **fields),
                     document({"config": described(2), "layers": [described(1)]}),
                     document({"manifests": platforms}), document({"manifests": [tagged]}),
                     tar(*map(member, range(1, 5)), member(5, "index.json")))

    yield "oci", oci(FILE)
    yield "oci-folder", oci(FOLDER)
    yield "foreign", oci(FILE, architecture="vax")
    yield "bad-config", oci(FILE, config={"Cmd": [1]})
