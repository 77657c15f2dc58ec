"""A stand-in for `gs://` with only what an object store has: flat keys, whole uploads, and no rename or folder.

Its objects are files in the folder that TEST_BUCKET names, so other processes can share it. Dask preloads this file.
"""

import io
import os
import uuid
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec


class Bucket(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")
    cachable = False
    uploads_left = None
    """How many more succeed before the connection is lost."""
    is_down = False

    def _file(self, key):
        if Bucket.is_down:
            raise ConnectionError("The bucket is down.")
        return Path(os.environ["TEST_BUCKET"], quote(self._strip_protocol(key), safe=""))

    def _objects(self, prefix):
        files = (each for each in os.scandir(os.environ["TEST_BUCKET"]) if not each.name.startswith("."))
        return {key: each for each in files if (key := unquote(each.name)).startswith(prefix)}

    def info(self, path, **_):
        key = self._strip_protocol(path)
        if self._file(key).is_file():
            status = self._file(key).stat()
            times = {"generation": str(status.st_mtime_ns), "mtime": status.st_mtime}
            return {"name": key, "type": "file", "size": status.st_size, **times}
        if "/" in key and not self._objects(f"{key}/"):
            raise FileNotFoundError(key)
        return {"name": key, "type": "directory", "size": 0}

    def ls(self, path, detail=True, **_):
        key = self._strip_protocol(path)
        self._file(key)
        names = {f"{key}/{each[len(key) + 1 :].split('/')[0]}" for each in self._objects(f"{key}/")}
        listed = [self.info(name) for name in sorted(names) or [key]]
        return listed if detail else [each["name"] for each in listed]

    def find(self, path, detail=False, **options):
        # The inherited walk passes over errors, which gcsfs's one listing does not.
        self._file(path)
        return super().find(path, detail=detail, **options)

    def _open(self, path, mode="rb", **_):
        assert mode == "rb", "Objects are uploaded whole."
        file = io.BytesIO(self._file(path).read_bytes())
        file.size = len(file.getvalue())
        return file

    def pipe_file(self, path, value, mode="overwrite", **_):
        if Bucket.uploads_left is not None:
            if not Bucket.uploads_left:
                raise ConnectionError("The connection was lost.")
            Bucket.uploads_left -= 1
        if mode == "create" and self._file(path).exists():
            raise FileExistsError(path)
        (upload := self._file(path).with_name(f".{uuid.uuid4().hex}")).write_bytes(value)
        upload.replace(self._file(path))

    def put_file(self, lpath, rpath, **_):
        self.pipe_file(rpath, Path(lpath).read_bytes())

    def cp_file(self, path1, path2, **_):
        self.pipe_file(path2, self._file(path1).read_bytes())

    def rm_file(self, path):
        self._file(path).unlink()

    def mv(self, *_, **__):
        raise AssertionError("A bucket has no rename or folder.")

    mkdir = makedirs = mv


def dask_setup(_worker=None):
    fsspec.register_implementation("gs", Bucket, clobber=True)
