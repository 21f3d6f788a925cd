import pytest

from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, kinds, picture, read

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
ROWS = "a.jpg,wood,8,5,40,25\na.jpg,iron,48,30,72,45\n"
SAVED = {
    "clean": HEADER + ROWS,
    "Excel": ("\ufeffsep=;\n" + HEADER.upper() + ROWS + ",,,,,\n\n")
    .replace(",", ";")
    .replace("\n", "\r\n"),
    "pandas": ",image_name,type,xmin,xmax,ymin,ymax\n0,a.jpg,wood,8,40,5,25\n"
    "1,a.jpg,iron,48,72,30,45",
    "a title, tabs and spaces": "Belt 3\n\n" + (HEADER + ROWS).replace(",", " \t "),
    "joined files": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "another case": HEADER + ROWS.replace("a.jpg", "A.JPG", 1),
    "decimal commas": "Image;Label;X1;Y1;X2;Y2\na;wood;8,0;5;40;25\na;iron;48;30;72,000;45",
    "TensorFlow": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.jpg,80,50,wood,8,5,40,25\na.jpg,80,50,iron,48,30,72,45",
    "the box's own sides": "file,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.jpg,32,20,wood,8,5,40,25\na.jpg,24,15,iron,48,30,72,45",
    "makesense": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,"
    "image_width,image_height\nwood,8,5,32,20,a.jpg,80,50\niron,48,30,24,15,a.jpg,80,50",
    "makesense, no header": "wood,8,5,32,20,a.jpg,80,50\niron,48,30,24,15,a.jpg,80,50",
    "quoted decimal commas": HEADER + ROWS.replace(",8,", ',"8,0",'),
    "fractions, from the centre": "path,label,x_center,y_center,w,h\n"
    "C:\\set\\a.jpg,wood,.3,.3,.4,.4\nC:\\set\\a.jpg,iron,.75,.75,.3,.3",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_it_is_saved_gives_the_same_scene(tmp_path, text):
    data = read(tmp_path, {"a.jpg": picture(), "labels.csv": text.encode()})
    assert (data.format, data.problems, boxes(data.photos[0])) == ("CSV", [], OBJECTS)


@pytest.mark.parametrize(
    "text, cause",
    [
        (b"image,class,x,y,width,height\na.jpg,wood,8,5,32,20", "left and top or with x_center"),
        ((HEADER + "a.jpg,дерево,8,5,40,25").encode("cp1251"), "data.encoding"),
        (b"a.jpg,8,5,40,25,wood", "no header row"),
        ((HEADER + ROWS + ",wood,1,1,9,9").encode(), "line 4 names no photo"),
        ((HEADER + "a.jpg,wood,8,5,5,40,25").encode(), "line 2 has more cells"),
        ((HEADER + 'a.jpg,wood,8,5,"1,040",25').encode(), "'1,040' is not a number"),
        (b"file,class,x1,y1,x2,y2,x3,y3,x4,y4", "four corners"),
        (b"file,class,cx,cy,w,h,angle\na.jpg,wood,20,20,9,9,30", "it has an angle"),
        (b"file,class,x1,y1,x2,y2,set\na.jpg,wood,1,1,9,9,fold2", "the split 'fold2'"),
        ((HEADER + "a.jpg,wood,8,5").encode(), "line 2: '' is not a number"),
        (b"file;class;x0;y0;x1;y1\na.jpg;wood;8,5;5;1.040;25", "'1.040' has a point"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"labels.csv: .*{cause}"):
        read(tmp_path, {"belt/a.jpg": picture(), "labels.csv": text})


def test_a_row_with_no_box_is_a_clear_belt_and_a_photo_with_no_row_is_unlabelled(tmp_path):
    text = HEADER.replace("\n", ",split\n") + ROWS.replace("\n", ",train\n") + "b.jpg,,,,,,valid"
    data = read(tmp_path, {f"{n}.jpg": picture(ord(n)) for n in "abc"} | {"labels.csv": text})
    assert [(p.path, p.split, len(p.objects)) for p in data.photos] == [
        ("a.jpg", "train", 2),
        ("b.jpg", "val", 0),
    ]
    assert kinds(data) == ["unlabelled"]


def test_a_file_for_each_class_and_a_photos_folder_before_the_files_name(tmp_path):
    wood, iron = (HEADER + row for row in ROWS.splitlines())
    data = read(tmp_path, {"test/a.jpg": picture(), "a_train_test.csv": wood, "b.csv": iron})
    assert (data.problems, data.photos[0].split, boxes(data.photos[0])) == ([], "test", OBJECTS)


def test_a_detectors_results_are_no_labels(tmp_path):
    results = HEADER.replace("\n", ",confidence\n") + "a.jpg,wood,1,1,9,9,0.4"
    data = read(tmp_path, {"a.jpg": picture(), "found.csv": results, "labels.csv": HEADER + ROWS})
    assert (data.problems, boxes(data.photos[0])) == ([], OBJECTS)


def test_roboflows_table_with_no_header(tmp_path):
    text = "a.jpg,8,5,40,25,wood\na.jpg,48,30,72,45,iron\nb.jpg,,,,,\n"
    data = read(tmp_path, {"a.jpg": picture(), "b.jpg": picture(1), "_annotations.csv": text})
    assert ([boxes(photo) for photo in data.photos], data.problems) == ([OBJECTS, []], [])
