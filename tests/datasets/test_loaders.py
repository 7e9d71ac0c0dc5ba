import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from briskit import datasets
from briskit.datasets._loaders import URLS


def reviews():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name in ("train/pos/1_9.txt", "test/neg/2_1.txt", "train/unsup/3_0.txt", "README"):
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    return stream.getvalue()


def digits():
    stream, images = io.BytesIO(), np.zeros((2, 28, 28), np.uint8)
    np.savez(stream, x_train=images, y_train=[5, 0], x_test=images[:1], y_test=[7])
    return stream.getvalue()


@pytest.fixture
def published(monkeypatch, tmp_path):
    """The files that a local server offers, each of them once."""
    files = {
        "/ames.tsv": b"Order\tSalePrice\n1\t215000\n",
        "/auto-mpg.csv": b'25.0  4  98.00      ?          2046.      19.0   71  1\t"ford pinto"\n',
        "/imdb.csv.gz": reviews(),
        "/mnist.npz": digits(),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(files.pop(self.path))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in URLS:
            monkeypatch.setitem(URLS, name, f"http://127.0.0.1:{server.server_port}/{name}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("BRISKIT_CACHE_DIR", str(tmp_path))
        monkeypatch.delenv("BRISKIT_DATA", raising=False)
        yield files
        server.shutdown()


def test_each_is_downloaded_once(published):
    for _ in range(2):
        assert datasets.load_ames().target.tolist() == [215000]
        cars = datasets.load_auto_mpg().data
        assert cars["car_name"][0] == "ford pinto" and np.isnan(cars["horsepower"][0])
        imdb = datasets.load_imdb()
        assert dict(zip(imdb.data, imdb.target, strict=True)) == {
            "train/pos/1_9.txt": 1,
            "test/neg/2_1.txt": 0,
        }
        mnist = datasets.load_mnist()
        assert mnist.data.shape == (3, 784) and mnist.target.tolist() == [5, 0, 7]


def test_a_bad_download_is_named_and_not_kept(published, tmp_path):
    published["/ames.tsv"] = b"<html>Moved</html>"
    with pytest.raises(OSError, match=r"Cannot download .* BRISKIT_DATA"):
        datasets.load_ames()
    assert not list(tmp_path.iterdir())


def test_a_named_folder_comes_first(published, tmp_path, monkeypatch):
    (tmp_path / "ames.tsv").write_text("SalePrice\n7\n")
    monkeypatch.setenv("BRISKIT_DATA", str(tmp_path))
    assert datasets.load_ames().target.tolist() == [7]
