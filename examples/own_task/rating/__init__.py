"""A task of your own for kseq: predict how many stars a review gives, as a number.

Importing this package registers the task. It imports no Keras, so a device can import it too.
"""

import kseq

kseq.register_task("rating", __name__)
