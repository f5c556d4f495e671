"""Subtitles."""

from kseq.data.speech import Segment, Transcript


def test_text_stays_text_in_subtitles():
    transcript = Transcript("", (Segment("<b>a</b> -->\n\n& {\\an8}", 3599.9996, 3601.5),))
    assert transcript.to_vtt() == (
        "WEBVTT\n\n01:00:00.000 --> 01:00:01.500\n&lt;b&gt;a&lt;/b&gt; --&gt; &amp; {\\an8}\n"
    )
    assert transcript.to_srt() == "1\n01:00:00,000 --> 01:00:01,500\n‹b›a‹/b› --› & (\\an8)\n"
