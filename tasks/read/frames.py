from saiten.tasks.read.dataset import open_frame as open_frame
