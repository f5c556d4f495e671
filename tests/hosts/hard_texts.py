"""A corpus of made-up texts on which rules about text tend to differ between hosts."""

import random

SENTENCES = [
    *("one two three", "Five three four.", "hello. my name is tom. i live in london."),
    *("It is over. 12 people came.", "Dr. Lee met Mr. J. Smith at 5 p.m. We left.", "No. 5, one."),
    *("Am 3. Mai kam sie.", '"Why?" she asked.', "It costs 3.50, approx. two...", "1. One"),
    *("Hello, {name}!", "{{user.name}} two", "%1$s sent you %2$d", "Pay €5 or £4", "one &amp; two"),
    *("Tap <b>one two</b> three", '<a href="a.html?b=1">one <i>four</i></a>', "<p>Five.</p>"),
    *("<b>One two. Three</b> four.", "one<br/>two", "{n, plural, one {# one} other {# two}}"),
    *("See https://a.example/b?lang=en.", "me@a.example, two", "`one` two", "X1 two", "a < b"),
    *(
        r"one\'s \"two\"",
        "one&nbsp;two&#39;s",
        "%s one %d",
        "one $5 two",
        "[one](a/b) <Two>, €1,500!Three",
        "<button>One</button><pre>two</pre>",
    ),
    *("DO NOT DRINK", "ONE TWO THREE", "one NOT two", "Łukasz and Zoë", "Straße ﬁ ½ m²"),
    *(
        "他回家了。他睡了。",
        "Message from 田中太郎",
        "वह घर गया। वह सो गया।",
        "مرحبا؟ one",
        "e\u0301 one",
    ),
    *(
        "Great job! 🎉",
        "Four! 👍🏽 The five.",
        "👨‍👩‍👧",
        "two ❤️ one :)",
        "?!",
        "---",
        "\u200b",
        "one " * 40,
    ),
]
GAPS = [" ", " ", " ", "  ", "\n", "\r\n", "\n\n", "\t", "\u00a0", ""]


def hard_texts(count=500):
    """Each sentence alone, then mixtures in three letter cases, and one text of several windows."""
    choose, texts = random.Random(0), ["", " \t", *SENTENCES, " ".join(SENTENCES * 3)]
    while len(texts) < count:
        parts = choose.choices(SENTENCES, k=choose.randint(2, 3))
        text = "".join(part + choose.choice(GAPS) for part in parts)
        texts.append(choose.choice([str, str, str.lower, str.upper])(text))
    return texts[:count]
