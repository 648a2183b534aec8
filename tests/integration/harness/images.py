"""Makes container images in every format, and looks into the squashfs that hutch makes of one."""

import gzip
import hashlib
import io
import json
import os
import platform
import subprocess
import tarfile

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
OURS = ARCHITECTURES[platform.machine()]
FOREIGN, = set(ARCHITECTURES.values()) - {OURS}
MEDIA = "application/vnd.oci.image."


def entry(name, data=b"", xattrs=(), **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    info.pax_headers = {f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape")
                        for key, value in dict(xattrs).items()}
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def directory(name, **fields):
    return entry(name, **dict(type=tarfile.DIRTYPE, mode=0o755) | fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def tar(*entries, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, **fields):
    rootfs = dict(type="layers", diff_ids=[digest(layer) for layer in layers])
    return json.dumps(dict(os="linux", architecture=OURS, rootfs=rootfs) | fields).encode()


def blob_path(descriptor):
    return "blobs/" + descriptor["digest"].replace(":", "/")


class Layout:
    """An OCI layout, as a dictionary of files."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}
        self.listed = []

    def blob(self, data, kind):
        descriptor = dict(mediaType=MEDIA + kind, digest=digest(data), size=len(data))
        self.files[blob_path(descriptor)] = data
        return descriptor

    def document(self, kind, **fields):
        text = json.dumps(dict(schemaVersion=2, mediaType=MEDIA + kind, **fields))
        return self.blob(text.encode(), kind)

    def image(self, *layers, compress=gzip.compress, **fields):
        self.config = self.blob(configuration(layers, **fields), "config.v1+json")
        self.layers = [self.blob(compress(layer), "layer.v1.tar+gzip") for layer in layers]
        return self.document("manifest.v1+json", config=self.config, layers=self.layers)

    def index(self, **by_architecture):
        return self.document("index.v1+json", manifests=[
            image | dict(platform=dict(os="linux", architecture=architecture))
            for architecture, image in by_architecture.items()])

    def tag(self, descriptor, name="latest"):
        self.listed += [descriptor | dict(annotations={"org.opencontainers.image.ref.name": name})]
        self.files["index.json"] = json.dumps(dict(schemaVersion=2, manifests=self.listed)).encode()
        return self

    def write(self, top):
        for name, data in self.files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_bytes(data)
        return top

    def archive(self):
        return tar(*(entry(name, data) for name, data in self.files.items()))


def layout_of(*layers, **fields):
    layout = Layout()
    return layout.tag(layout.image(*layers, **fields))


def new_docker_save(*layers, **fields):
    layout = layout_of(*layers, compress=bytes, **fields)
    image = dict(Config=blob_path(layout.config), RepoTags=["app:1"],
                 Layers=[blob_path(layer) for layer in layout.layers])
    layout.files["manifest.json"] = json.dumps([image]).encode()
    return layout.archive()


def old_docker_save(images, **fields):
    """Takes layers by tag. As Docker does, it stores a layer that comes again as a link."""
    members, manifest, stored = [], [], {}
    for tag, layers in images.items():
        config = configuration(layers, **fields)
        manifest += [dict(Config=digest(config)[7:] + ".json", RepoTags=[tag], Layers=[])]
        members += [entry(manifest[-1]["Config"], config)]
        for layer in layers:
            name = f"{len(members):064x}/layer.tar"
            members += [symlink(name, "../" + stored[layer]) if layer in stored else
                        entry(name, layer)]
            stored.setdefault(layer, name)
            manifest[-1]["Layers"] += [name]
    return tar(*members, entry("manifest.json", json.dumps(manifest).encode()))


def root_file(hutch, name):
    return hutch.home / "images" / name.replace("/", "+") / "root.img"


def unsquash(image, top):
    subprocess.run(["unsquashfs", "-quiet", "-no-progress", "-d", top, image], check=True)
    return top


def contents(top):
    """By path: a file's bytes, a symbolic link's target, or None for a directory."""
    def describe(path):
        return os.readlink(path) if path.is_symlink() else (
            None if path.is_dir() else path.read_bytes())

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def long_listing(image):
    """By path: the words that `ls -ln` would print before it."""
    text = subprocess.check_output(["unsquashfs", "-lln", "-UTC", "-d", "@", image], text=True)
    rows = [line.split(" @", 1) for line in text.splitlines() if " @" in line]
    return {path or "/": " ".join(words.split()) for words, path in rows}


def read_file(image, path):
    return subprocess.check_output(["unsquashfs", "-cat", image, path])
