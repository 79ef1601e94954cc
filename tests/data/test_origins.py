import pyarrow as pa
import pyarrow.parquet as pq
from pictures import encoded, noisy

from tailwise.data.listing import list_images, list_labeled


def test_a_table_finds_images_in_parquet_that_is_linked_to_a_blob(tmp_path, symlinks):
    images = [encoded(noisy(seed)) for seed in range(2)]
    pq.write_table(pa.table({"image": [{"bytes": image} for image in images]}), tmp_path / "3fa9c1")
    (tmp_path / "train.parquet").symlink_to("3fa9c1")  # as in the Hugging Face cache
    pool = list_images(tmp_path / "train.parquet")
    (tmp_path / "next.csv").write_text(f"path,label\n{pool.reference(1, tmp_path)},fox\n")
    assert list_labeled(tmp_path / "next.csv").read(0) == images[1]
