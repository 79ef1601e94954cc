from pictures import encoded, noisy, put
from PIL import ExifTags, Image

from tailwise.data.hints import burst_hints
from tailwise.data.listing import list_images


def partition(numbers):
    return [list(dict.fromkeys(numbers.tolist())).index(number) if number >= 0 else -1 for number in numbers]


def test_times_names_numbers_and_folders_each_suggest_groups(tmp_path):
    times = {
        "a/IMG_07": "23:59:58",
        "a/IMG_08": "23:59:59",
        "a/IMG_20": "10:00:00",
        "a/clip2_f21": None,
        "b/x": "10:00:01",
    }
    for name, time in times.items():
        exif = Image.Exif()
        if time:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 {time}"
        put(tmp_path / f"{name}.jpg", encoded(noisy(0), "JPEG", exif=exif))
    assert {name: partition(numbers) for name, numbers in burst_hints(list_images(tmp_path)).items()} == {
        "capture times": [0, 0, 1, -1, 3],
        "file names": [0, 0, 0, 1, -1],
        "file numbers": [0, 0, 1, 2, -1],
        "folders": [0, 0, 0, 0, 1],
    }
