"""Large studies made quickly, by copying one subject's sessions under new ids."""

import shutil

import h5py


def copy_subject(study, source_id, new_id):
    """Returns the study with the new subject."""
    folder = shutil.copytree(study.sessions_dir / source_id, study.sessions_dir / new_id)
    for path in folder.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            file.attrs["subject"] = new_id
    return study.add_subject(study.subject(source_id).replace(id=new_id))
