"""The web page in headless Chromium, used as a visitor would use it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile

import kseq
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime.manifest import METADATA_NAME, read_manifest
from tests.hosts.browser import NO_OPTIMIZER, built_site, chromium, encoded, served, stored_path
from tests.hosts.speech_cases import CTC, RATE, WHISPER, talk
from tests.stored import chat
from tests.stored.files import FOLDER, NEWEST

pytestmark = pytest.mark.hosts

TRANSLATOR = stored_path("v2/seq2seq.float")
FORECASTER = stored_path("v2/forecast.float")
TABLE = FOLDER / "forecast.csv"

DROP = """([name, content]) => {
  const bytes = Uint8Array.from(atob(content), (one) => one.charCodeAt());
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([bytes], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

PASTE = """(text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def site():
    with built_site() as folder, served(folder) as address:
        yield address


@pytest.fixture(scope="module")
def heard(tmp_path_factory):
    """The recording that stands in for the microphone, which a test writes before it listens."""
    return tmp_path_factory.mktemp("microphone") / "heard.wav"


@pytest.fixture(scope="module")
def browser(site, heard):
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={heard}%noloop",
        "--disable-gpu",
        NO_OPTIMIZER,
    ]
    with chromium(site, flags) as context:
        yield context


@pytest.fixture(scope="module")
def tab(browser, site):
    """Returns one tab for all tests, as a new one is slow to open, and the list of its faults."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: site in request.url or faults.append(request.url))
    return page, faults


@pytest.fixture
def page(browser, tab):
    """Yields the page, which must not overflow, throw, or ask another site for anything."""
    page, faults = tab
    faults.clear()
    page.goto("/")
    yield page
    browser.unroute_all()
    browser.clear_permissions()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not faults


def settle(page):
    page.locator("#stop").wait_for(state="hidden", timeout=90_000)


def choose(page, label, file):
    page.get_by_label(label, exact=True).set_input_files(file)
    settle(page)


def press(page, button):
    page.get_by_role("button", name=button, exact=True).click()
    settle(page)


def ask(page, text, button="Translate"):
    page.get_by_label("Text", exact=True).fill(text)
    press(page, button)
    return page.locator("output").text_content()


def drop(page, name, path):
    page.evaluate(DROP, [name, encoded(path.read_bytes())])
    page.locator("#model-name", has_text=name).wait_for()
    settle(page)


def upload(content, name="file"):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def alert(page):
    return page.locator("#error").text_content()


def test_says_what_it_is_and_has_a_sample_of_each_kind(page):
    assert "This page runs such a file" in page.locator("#about").inner_text()
    manual = page.get_by_role("link", name="your own app").get_attribute("href")
    assert "npm pack" in page.request.get(manual).text()

    press(page, "Text")
    assert page.locator("output").text_content() == "Eins zwei. Fünf drei vier."
    assert "This model is a toy" in page.locator("#model").inner_text()
    press(page, "Forecast")
    assert page.locator("tbody tr").count() == 5
    press(page, "Speech")
    assert page.get_by_role("log").text_content() == "high middle low "


def test_a_failed_download_is_explained_and_can_be_tried_again(page, browser):
    for url in ("*.tflite", "worker.js", "*_internal.js", "*.wasm"):
        browser.route(f"**/{url}", lambda route: route.fulfill(status=404))
        press(page, "Text")
        assert re.fullmatch(r"The [^()]* could not [^()]* Check the connection[^()]*", alert(page))
        browser.unroute_all()
    press(page, "Text")
    assert (alert(page), page.locator("output").is_visible()) == ("", True)


def test_a_dropped_model_is_known_by_its_name_in_any_case_or_by_its_content(page):
    choose(page, "Model file", FORECASTER)
    page.evaluate(DROP, ["sales.csv", encoded(TABLE.read_bytes())])
    page.locator("#chart").wait_for()
    page.evaluate(DROP, ["MODEL.TFLITE", encoded(b"damaged")])
    page.locator("#error", has_text="not a .tflite file").wait_for()
    drop(page, "model.tflite (1)", FORECASTER)


def test_checks_and_times_a_file_with_a_report_to_copy(page, browser):
    choose(page, "Model file", TRANSLATOR)
    page.get_by_text("Check and time on this device").click()
    press(page, "Run the check")
    assert "an input first" in alert(page)

    page.get_by_label("Text", exact=True).fill("five")
    # Python's answer is changed for one sample, as if this device computed wrongly.
    record = (NEWEST / "speech_ctc.json").read_text().replace('"high middle low"', '"low"')
    browser.route("**/speech_ctc.json", lambda route: route.fulfill(body=record))
    press(page, "Run the check")
    browser.grant_permissions(["clipboard-read", "clipboard-write"])
    press(page, "Copy the report")
    lines = page.evaluate("navigator.clipboard.readText()").splitlines()
    report = dict(line.split(": ", 1) for line in lines)
    assert report["File"].startswith(TRANSLATOR.name)
    assert (report["Input"], report["Answer"]) == ('"five"', '"fünf"')
    timed = r"load \d+ ms, first run \d+ ms, then \d+ ms; same answers"
    assert re.fullmatch(timed, report["1 thread"])
    if (threads := min(int(report["Cores"]), 4)) > 1:
        assert re.fullmatch(timed, report[f"{threads} threads"])
    assert report["WebGPU"].startswith("not used")
    assert report["The text sample"] == report["The forecast sample"]
    assert report["The text sample"] == "the same answer as Python's"
    assert report["The speech sample"].startswith("DIFFERENT")


class TestText:
    def test_translates_in_a_worker_and_survives_bad_files(self, page):
        drop(page, "<b>x</b>.tflite", TRANSLATOR)
        assert ask(page, "<!-- & -->") == "<!-- & -->"
        choose(page, "Model file", TABLE)
        assert "not a .tflite file" in alert(page)
        choose(page, "Model file", stored_path("v1/seq2seq.int8"))
        assert "Run `kseq export` on its .keras file again" in alert(page)

        assert ask(page, "One two. Five three four.") == "Eins zwei. Fünf drei vier."
        assert not page.locator("#error").is_visible()
        fetched = page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
        assert not any("litert" in name for name in fetched)

    def test_a_sentence_over_the_limit_is_named_and_a_long_text_can_be_stopped(self, page):
        choose(page, "Model file", TRANSLATOR)
        answer = ask(page, f"One two. Four <img src=x> {'two ' * 40}three. Five three four.")
        assert answer.startswith("Eins zwei.")
        assert answer.endswith("Fünf drei vier.")
        assert page.locator("output mark").all_text_contents() == ["1"]
        assert page.locator(".warnings q").text_content().startswith("Four <img src=x> two")
        assert "longer than" in page.locator(".warnings").text_content()

        page.get_by_label("Text", exact=True).fill("One two. " * 4000)
        page.get_by_role("button", name="Translate").click()
        page.locator("output", has_text="Eins zwei. Eins zwei.").wait_for()
        press(page, "Stop")
        assert page.get_by_role("status").last.text_content() == "Stopped."
        assert 2 <= page.locator("output").text_content().count("Eins zwei.") < 4000
        assert ask(page, "five") == "fünf"

    def test_offers_the_files_choices(self, page):
        graph, manifest = Flatbuffer(TRANSLATOR.read_bytes()), read_manifest(TRANSLATOR)
        manifest["protocol"]["choices"] = {
            "task": {"values": ["<i>a</i>", "b"], "default": None},
            "tone": {"values": ["c", "d"], "default": "d"},
        }
        graph.set_metadata(METADATA_NAME, json.dumps(manifest).encode())
        choose(page, "Model file", upload(graph.pack()))
        assert page.locator("option").all_text_contents() == ["<i>a</i>", "b", "No task", "c", "d"]

        task, tone = page.locator("select[name=task]"), page.locator("select[name=tone]")
        assert (task.input_value(), tone.input_value()) == ("<i>a</i>", "d")
        ask(page, "five")  # The graph has no tasks, so it complains of one that reaches it.
        assert "no such task" in page.locator(".warnings").text_content()
        task.select_option(label="No task")
        assert ask(page, "five") == "fünf"

    def test_suggests_replies_and_parses(self, page):
        replier, parser = stored_path("v2/reply.float"), stored_path("v2/parse.int8")
        choose(page, "Model file", replier)
        ask(page, "three one", "Suggest replies")
        (replies,) = kseq.runtime.load(replier).generate(["three one"])
        shown = page.locator(".scored > span").all_text_contents()
        assert shown == [reply.text for reply in replies]
        ask(page, "three " * 40, "Suggest replies")
        assert "longer than" in page.locator(".warnings").text_content()
        choose(page, "Model file", parser)
        assert [ask(page, "five", "Parse")] == kseq.runtime.load(parser).predict(["five"])


class TestForecast:
    def test_forecasts_with_a_chart_and_explains_unusual_tables(self, page):
        choose(page, "Model file", FORECASTER)
        choose(page, "Table", TABLE)
        first = page.locator("#chart").screenshot()
        page.get_by_label("Series").select_option("west · sales")
        assert page.locator("#chart").screenshot() != first

        table = kseq.runtime.load(FORECASTER).predict(TABLE).query("shop == 'west'")
        shown = np.reshape(page.locator("td").all_text_contents(), (-1, 4))
        assert shown[:, 0].tolist() == table["date"].astype(str).tolist()
        numbers = np.char.replace(shown[:, 1:], ",", "").astype(float)
        np.testing.assert_allclose(numbers, table[["q10", "q50", "q90"]], rtol=1e-3)

        choose(page, "Table", upload("café".encode("latin-1")))
        assert "UTF-8" in alert(page)
        assert not page.locator("#chart").is_visible()
        choose(page, "Table", upload(TABLE.read_bytes().replace(b"13.32", b"many")))
        assert alert(page).startswith('Row 2: "many"')

        choose(page, "Table", upload(pd.read_csv(TABLE).dropna().to_csv(index=False).encode()))
        assert page.locator("tbody tr").count() == 5
        assert "assumes that the last values" in page.locator(".warnings").text_content()

    def test_forecasts_a_dropped_or_pasted_table_with_no_model(self, page):
        page.evaluate(DROP, ["sales.csv", encoded(TABLE.read_bytes())])
        page.locator("#chart").wait_for()
        page.get_by_label("Horizon").fill("3")
        page.get_by_label("Horizon").press("Tab")
        settle(page)
        table = kseq.forecast(TABLE, "date", "sales", id="shop", horizon=3)[:3]
        shown = np.reshape(page.locator("td").all_text_contents(), (-1, 4))
        assert shown[:, 0].tolist() == table["date"].astype(str).tolist()
        np.testing.assert_allclose(shown[:, 2].astype(float), table["q50"], rtol=1e-3)

        page.get_by_label("Series id").select_option("")
        settle(page)
        assert "repeats the time" in alert(page)

        page.evaluate(PASTE, "visits\n" + "5\n9\n14\n9\n" * 10)
        page.locator("td", has_text="41").first.wait_for()
        assert page.locator("td:nth-child(3)").all_text_contents()[:3] == ["5", "9", "14"]

    def test_a_long_number_stays_on_one_line(self, page):
        lines_of_each_cell = """(cells) => cells.map((cell) => {
          const range = new Range();
          range.selectNodeContents(cell);
          return range.getClientRects().length;
        })"""
        choose(page, "Model file", FORECASTER)
        for digits in (13, 8):
            table = pd.read_csv(TABLE).eval(f"sales = sales * 4e{digits - 2}")
            choose(page, "Table", upload(table.to_csv(index=False).encode()))
            cells = page.locator("td")
            numbers = [text.replace(",", "") for text in cells.all_text_contents() if "," in text]
            assert max(map(len, numbers)) >= digits
            assert set(cells.evaluate_all(lines_of_each_cell)) == {1}
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def recording(path, sound):
    soundfile.write(path, sound, RATE, "PCM_16")
    return path


class TestSpeech:
    @pytest.mark.parametrize("path", [CTC, WHISPER], ids=lambda path: path.stem)
    def test_transcribes_a_recording_and_the_microphone(self, page, browser, heard, path):
        choose(page, "Model file", path)
        choose(page, "Recording", recording(heard, talk(path, "low high")))
        assert page.get_by_role("log").text_content() == "low high "

        recording(heard, talk(path, 1, "high middle low", 2))
        browser.grant_permissions(["microphone"])
        page.get_by_role("button", name="Use the microphone").click()
        page.locator("#partial", has_text="high").wait_for()
        page.locator("[role=log]", has_text="high middle low").wait_for()  # A pause ends it.
        press(page, "Stop")
        assert page.get_by_role("log").text_content() == "high middle low "
        assert page.locator("#partial").text_content() == ""

    def test_offers_the_files_choices_and_shows_times_and_commands(self, page, heard):
        def shown(name):
            lines = page.locator(".utterance")
            return lines.evaluate_all("(all, name) => all.map((it) => it.dataset[name])", name)

        choose(page, "Model file", WHISPER)
        page.get_by_text("Options").click()
        page.get_by_label("language").select_option(label="German")
        page.get_by_label("prompt").fill("low " * 300)
        choose(page, "Recording", recording(heard, talk(WHISPER, "middle")))
        assert "longer than the model reads" in alert(page)

        choose(page, "Model file", CTC)
        page.get_by_text("Options").click()
        page.get_by_label("phrases").fill("low high\nhigh low")
        choose(page, "Recording", recording(heard, talk(CTC, "low high", 3.2, "middle")))
        assert [text.split(",")[0] for text in shown("match")] == ["“low high”", "No command"]
        assert shown("time") == ["0:00", "0:04"]

        choose(page, "Model file", FOLDER / CTC.name)
        assert "Run `kseq export` on its .keras file again" in alert(page)

    def test_a_refused_microphone_keeps_the_transcript_and_a_damaged_recording_clears_it(
        self, page, browser
    ):
        press(page, "Speech")
        browser.grant_permissions([])  # This denies all others.
        press(page, "Use the microphone")
        assert "The microphone cannot be used" in alert(page)
        assert page.get_by_role("log").text_content() == "high middle low "

        choose(page, "Recording", upload(b"RIFF" + bytes(99)))
        assert "damaged" in alert(page)
        assert page.locator("[role=log]").text_content() == ""
        assert not page.locator("audio").is_visible()


def test_a_chat_goes_on_until_it_is_started_again(page):
    def say(text):
        page.get_by_label("Text", exact=True).fill(text)
        press(page, "Send")
        return page.locator("#chat .answer").last.text_content()

    choose(page, "Model file", chat.INT8)
    assert [*map(say, chat.MESSAGES)] == chat.ANSWERS
    assert "longer than the model reads" in say("<b>one</b> " * 50)
    assert (
        page.get_by_label("Text", exact=True).input_value() and not page.locator("#chat b").count()
    )
    assert say("again") == chat.ANSWERS[-1]
    page.get_by_label("What to do").select_option("replies")
    page.get_by_text("Options").click()
    page.get_by_placeholder("To choose from").fill("eins\nzwei")
    assert say("two") == "zwei\neins" and page.locator("#chat p").count() == 2
