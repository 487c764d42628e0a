"""The metadata is in setup.cfg. This only keeps a build's files out of the checkout.

setuptools packs whatever an earlier build left in build/lib, such as the modules of another version.
"""

from tempfile import TemporaryDirectory

from setuptools import setup

with TemporaryDirectory() as scratch:
    setup(options={"build": {"build_base": scratch}})
