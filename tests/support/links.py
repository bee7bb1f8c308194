"""The input of the functions that fetch a file or decode its name."""

from paddle_fit.net.pages import parse_page


def link_to(url, sha256=None):
    """Return the link that an index page with this one entry gives."""
    fragment = f"#sha256={sha256}" if sha256 else ""
    (link,) = parse_page(f'<a href="{url}{fragment}">', url)
    return link
