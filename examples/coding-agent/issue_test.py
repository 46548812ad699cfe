"""The task: a URL's scheme has no case, but linkify takes only http and https."""

import unittest

from tornado.escape import linkify


class SchemeCaseTest(unittest.TestCase):
    def test_a_permitted_scheme_in_capitals_is_linked(self) -> None:
        self.assertEqual(
            linkify("HTTP://example.com/A"),
            '<a href="HTTP://example.com/A">HTTP://example.com/A</a>',
        )

    def test_another_scheme_in_capitals_is_not(self) -> None:
        self.assertEqual(linkify("JAVASCRIPT://alert"), "JAVASCRIPT://alert")
