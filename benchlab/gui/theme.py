"""The app's light and dark colours, and the style sheet made from them."""

from dataclasses import dataclass
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QGuiApplication, QPalette
from PyQt6.QtWidgets import QWidget


@dataclass(frozen=True)
class Colours:
    window: str
    card: str
    border: str
    text: str
    muted: str
    accent: str
    on_accent: str
    accent_wash: str
    good: str
    good_wash: str
    warning: str
    warning_wash: str
    error: str
    error_wash: str


LIGHT = Colours(
    window="#f3f4f6", card="#ffffff", border="#d6dae0", text="#1c2330", muted="#5d6675",
    accent="#1f62c4", on_accent="#ffffff", accent_wash="#e2ecfb", good="#1a7346", good_wash="#e1f3e8",
    warning="#93560a", warning_wash="#fdf0d9", error="#b3261e", error_wash="#fce7e5",
)  # fmt: skip
DARK = Colours(
    window="#15181d", card="#1f242b", border="#38404b", text="#e6e9ee", muted="#9aa4b2",
    accent="#6ea8fe", on_accent="#0d1a2e", accent_wash="#22344f", good="#6fd09b", good_wash="#1c3529",
    warning="#f0b75b", warning_wash="#3b2f18", error="#ff8f87", error_wash="#432220",
)  # fmt: skip

# Drawn over camera frames, which are grey in either theme. They differ for colour-blind eyes too.
PREDICTED, LABELLED, TRUE, GUIDE = "#38bdf8", "#fbbf24", "#f0abfc", "#e5e7eb"

_STYLE = """
QLabel[role=title] {{ font-size: 20px; font-weight: 600; }}
QLabel[role=heading] {{ font-weight: 600; }}
QLabel[role=muted] {{ color: {muted}; }}
QLabel[role=good] {{ color: {good}; }}
QLabel[role=warning] {{ color: {warning}; }}
QLabel[role=error] {{ color: {error}; }}
QLabel[role=badge] {{ color: {warning}; background: {warning_wash}; border-radius: 4px; padding: 4px 8px; }}
QFrame[role=card] {{ background: {card}; border: 1px solid {border}; border-radius: 8px; }}
QFrame[role=sidebar] {{ background: {card}; border: none; border-right: 1px solid {border}; }}
QFrame[role=info] {{ background: {accent_wash}; border: 1px solid {accent}; border-radius: 6px; }}
QFrame[role=success] {{ background: {good_wash}; border: 1px solid {good}; border-radius: 6px; }}
QFrame[role=caution] {{ background: {warning_wash}; border: 1px solid {warning}; border-radius: 6px; }}
QFrame[role=fault] {{ background: {error_wash}; border: 1px solid {error}; border-radius: 6px; }}
QPushButton {{
    background: {card}; color: {text}; border: 1px solid {border}; border-radius: 6px; padding: 6px 12px;
    outline: none;
}}
QPushButton:hover, QPushButton:focus {{ border-color: {accent}; }}
QPushButton:pressed, QPushButton:checked {{ background: {accent_wash}; }}
QPushButton[role=primary] {{
    background: {accent}; color: {on_accent}; border-color: {accent}; font-weight: 600;
}}
QPushButton[role=primary]:focus, QPushButton[role=primary]:hover {{ border-color: {text}; }}
QPushButton:disabled {{ background: {window}; color: {faint}; border-color: {border}; }}
QPushButton[role=page] {{
    background: transparent; border-color: transparent; text-align: left; padding: 9px 12px;
}}
QPushButton[role=page]:disabled {{ background: transparent; }}
QPushButton[role=page]:hover, QPushButton[role=page]:focus {{ background: {window}; }}
QPushButton[role=page]:checked {{ background: {accent_wash}; color: {accent}; font-weight: 600; }}
QPushButton[role=stop] {{
    background: #c62828; color: white; border-color: #c62828;
    font-size: 16px; font-weight: 700; padding: 10px 28px;
}}
QPushButton[role=stop]:hover, QPushButton[role=stop]:pressed {{ background: #a31d1d; }}
QLineEdit {{ background: {card}; border: 1px solid {border}; border-radius: 6px; padding: 5px 6px; }}
QLineEdit:focus {{ border-color: {accent}; }}
QLineEdit:disabled {{ background: {window}; }}
QComboBox {{
    background: {card}; color: {text}; border: 1px solid {border}; border-radius: 6px; padding: 6px 8px;
    combobox-popup: 0;
}}
QComboBox:hover, QComboBox:focus {{ border-color: {accent}; }}
QComboBox:disabled {{ background: {window}; color: {muted}; }}
QComboBox::drop-down {{ border: none; width: 22px; }}
QComboBox::down-arrow {{ image: url("{icons}/chevron.svg"); width: 10px; height: 10px; }}
QComboBox QAbstractItemView {{
    background: {card}; selection-background-color: {accent_wash}; selection-color: {text};
}}
QSpinBox {{ min-height: 26px; }}
QCheckBox::indicator {{ width: 13px; height: 13px; border: 1px solid {faint}; border-radius: 3px; }}
QCheckBox::indicator:checked {{ background: #1f62c4; image: url("{icons}/tick.svg"); }}
QSlider::groove:horizontal {{ background: {border}; height: 6px; border-radius: 3px; }}
QSlider::handle:horizontal {{ background: {accent}; width: 16px; margin: -5px 0; border-radius: 8px; }}
QSlider::handle:horizontal:disabled {{ background: {faint}; }}
QProgressBar {{ background: {border}; border: none; border-radius: 4px; min-height: 8px; max-height: 8px; }}
QProgressBar::chunk {{ background: {accent}; border-radius: 4px; }}
QTableView {{ border: none; background: {card}; gridline-color: {border}; }}
QHeaderView {{ background: {card}; }}
QHeaderView::section {{
    background: {card}; color: {muted}; border: none; border-bottom: 1px solid {border}; padding: 6px 8px;
}}
QScrollArea {{ border: none; }}
"""


def system_is_dark() -> bool:
    hints = QGuiApplication.styleHints()
    return hints is not None and hints.colorScheme() == Qt.ColorScheme.Dark


def colours() -> Colours:
    """The colours in use. Widgets that paint themselves ask at each paint."""
    return DARK if QGuiApplication.palette().window().color() == QColor(DARK.window) else LIGHT


def apply_theme(window: QWidget, dark: bool) -> None:
    theme = DARK if dark else LIGHT
    faint = "#69727f" if dark else "#9aa1ac"
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.card), QColor(theme.window))
    for roles, colour in (
        ((role.Base, role.Button, role.ToolTipBase), theme.card),
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText), theme.text),
        ((role.AlternateBase,), theme.window),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight,), theme.accent_wash),
        ((role.Accent, role.Link), theme.accent),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(faint))
    window.setStyleSheet("")  # a style sheet would put back the palette that it found
    QGuiApplication.setPalette(palette)
    window.setPalette(palette)
    icons = (Path(__file__).parent / "icons").as_posix()
    window.setStyleSheet(_STYLE.format(faint=faint, icons=icons, **vars(theme)))
