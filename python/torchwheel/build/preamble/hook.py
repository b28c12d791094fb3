"""The function whose text is written into a renamed package. It must run on Python 3.9."""


def _answer_to_former_names(renames: "dict[str, str]", *, in_pkg_resources: bool) -> None:
    """Let this package find its distribution under the name that it had before the build."""
    import re
    import sys
    from importlib import metadata

    class FormerNames:
        """The last finder. It answers only by name, so no list of what is installed changes."""

        def find_spec(self, *_: object, **__: object) -> None:
            return None

        def find_distributions(
            self, context: "metadata.DistributionFinder.Context | None" = None
        ) -> object:
            context = context or metadata.DistributionFinder.Context()
            name = renames.get(re.sub(r"[-_.]+", "-", context.name or "").lower())
            return metadata.distributions(name=name, path=context.path) if name else iter(())

    sys.meta_path.append(FormerNames())
    if not in_pkg_resources:
        return
    try:
        import pkg_resources
    except ImportError:
        return
    known = pkg_resources.working_set.by_key
    for installed in list(known.values()):
        for former, name in renames.items():
            if installed.key.replace(".", "-") == name:
                for key in (former, former.replace("-", ".")):
                    known.setdefault(key, installed.clone(project_name=key))
