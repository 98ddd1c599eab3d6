"""The host's logo and colour, as the pages for its users need them."""

from functools import lru_cache
from urllib.parse import urlsplit

from app.core.settings import Settings

_Rgb = tuple[int, ...]

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
# The page's background in each theme, and the background on which text has the least contrast.
_LIGHT, _LIGHT_HOVER = _WHITE, (236, 236, 240)
_DARK, _DARK_HOVER = (21, 22, 26), (38, 40, 48)
_TEXT_CONTRAST = 4.5
"""WCAG's level AA."""
_BUTTON_CONTRAST = 1.5
"""Enough to see where a button ends."""


def logo_source(settings: Settings) -> str | None:
    """What a Content-Security-Policy must allow for the logo."""
    return "://".join(urlsplit(settings.app_logo_url)[:2]) if settings.app_logo_url else None


@lru_cache(maxsize=1)
def color_css(color: str | None) -> str:
    """Overrides the stylesheets' colours. The host's is darkened or lightened only as far as reading needs."""
    if color is None:
        return ""
    brand = tuple(bytes.fromhex(color.removeprefix("#")))
    solid = [_visible(brand, background, _BUTTON_CONTRAST) for background in (_LIGHT, _DARK)]
    colors = {
        "solid": solid,
        "on-solid": [_text_on(background) for background in solid],
        "accent": [_visible(brand, background, _TEXT_CONTRAST) for background in (_LIGHT_HOVER, _DARK_HOVER)],
        "accent-soft": [_mix(background, brand, 0.06) for background in (_LIGHT, _DARK)],
    }
    rules = (
        f"--color-{name}:light-dark(#{bytes(light).hex()},#{bytes(dark).hex()})"
        for name, (light, dark) in colors.items()
    )
    return f":root{{{';'.join(rules)}}}"


def _visible(color: _Rgb, background: _Rgb, contrast: float) -> _Rgb:
    shades = (_mix(color, _text_on(background), step / 50) for step in range(51))
    return next(shade for shade in shades if _contrast(shade, background) >= contrast)


def _text_on(background: _Rgb) -> _Rgb:
    return _WHITE if _contrast(_WHITE, background) >= _TEXT_CONTRAST else _BLACK


def _mix(color: _Rgb, other: _Rgb, share: float) -> _Rgb:
    return tuple(round(start + (end - start) * share) for start, end in zip(color, other, strict=True))


def _contrast(one: _Rgb, other: _Rgb) -> float:
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(color: _Rgb) -> float:
    """As WCAG defines it."""
    channels = (value / 255 for value in color)
    red, green, blue = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
