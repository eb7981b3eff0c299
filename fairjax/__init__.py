"""Train fair text classifiers, and compare debiasing methods honestly.

The public names are listed in `__init__.pyi`. They load on first use, so that importing the
package, and `fairjax --help`, cost nothing.
"""

import lazy_loader

from fairjax.store.upgrade import register_moved_classes as _register_moved_classes

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_register_moved_classes()
