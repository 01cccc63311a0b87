import re
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from whatwhere import WhatwhereError
from whatwhere.recognition.names import folder_name, object_name


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters() | st.sampled_from("+%aA./-2f"), max_size=20).filter(str.strip))
@example("..")
@example("con")
@example("com1")
@example("\udcff")
@example("e\u0301 é ß \u017f İ ς 한")
def test_a_name_comes_back_from_a_folder_that_no_file_system_changes(name):
    folder = folder_name(name)
    assert object_name(folder) == name
    assert folder == folder.casefold() == unicodedata.normalize("NFD", folder) == unicodedata.normalize("NFC", folder)
    assert not re.search(r'[<>:"/\\|?*. \x00-\x1f]|^-|^(con|prn|aux|nul|com\d|lpt\d)$', folder)


def test_plain_names_stay_readable():
    names = ("025_mug", "tea-box", "Mug", "a/b", "杯子")
    assert [folder_name(name) for name in names] == ["025_mug", "tea-box", "+mug", "a%2fb", "杯子"]
    assert object_name("My Mug 100%") == "My Mug 100%"


@pytest.mark.parametrize("name", ["", "  ", 7, "/" * 100])
def test_impossible_names_are_refused(name):
    with pytest.raises(WhatwhereError, match="name"):
        folder_name(name)
