"""Videos in Chromium: upload, scrub, render, Cancel, playback and download."""

import numpy as np
import pytest
from playwright.sync_api import expect

from fusion.registry import NIGHT, POLARIZATION
from fusion.video.inputs import open_inputs
from tests.ui.clips import create_frames, read_frames, write_clips
from tests.ui.tab import Tab, write_images

pytestmark = [pytest.mark.browser, pytest.mark.slow]


class VideoTab(Tab):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.scrubber = self.root.get_by_label("Frame position")
        self.time = self.root.locator(".video-time")
        self.status = self.root.locator(".render-status")
        self.player = self.root.get_by_label("Rendered video")
        self.render_button = self.get_button("Render video")
        self.video_download_button = self.get_button("Download MP4")

    def start_render(self):
        self.render_button.click()
        expect(self.status).to_contain_text("Rendering: ")


def test_upload_scrub_render_play_and_download(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write_clips(tmp_path, names=("<b>a.mp4", "b.mkv"))
    tab = VideoTab(page, server.url, NIGHT)
    expect(tab.scrubber).to_be_hidden()
    tab.upload_files(0, paths)
    expect(tab.time).to_have_text("0.00 / 1.00 s")
    expect(tab.download_button).to_be_hidden()
    tab.enter_text("Time offset (s)", "-0.2")
    tab.scrubber.fill("1")
    expect(tab.time).to_have_text("0.70 / 0.80 s")
    tab.scrubber.press("ArrowLeft")
    tab.root.get_by_label("Temporal smoothing").fill("0.8")
    tab.root.locator(".for-fast").get_by_label("Brightness").fill("1.5")
    tab.wait_for_image(open_inputs(NIGHT, paths, time_offset=-0.2).prepare_scene(0.65).fuse(brightness=1.5).image)

    tab.render_button.click()
    expect(tab.status).to_contain_text("<b>a.mp4: left out the last 0.20 s")
    expect(tab.player).to_be_visible()
    tab.wait_until(lambda: tab.player.evaluate("video => video.currentTime > 0 && video.videoWidth > 0"))
    frames = read_frames(tab.download_file("Download MP4"))
    assert "--time-offset -0.2 --temporal-smoothing 0.8" in tab.command.text_content()
    assert np.array_equal(frames, tab.run_command(read_frames))

    # Scrubbing and reloading keep the result current. A setting does not.
    tab.scrubber.fill("0")
    expect(tab.player).to_be_hidden()
    page.reload()
    expect(tab.video_download_button).to_be_visible()
    tab.select_radio("Contribution")
    expect(tab.status).to_have_text("The settings have changed since the last render.")
    expect(tab.video_download_button).to_be_hidden()
    tab.select_radio("Video")
    expect(tab.root.get_by_text("Rendered with earlier settings")).to_be_visible()
    tab.select_radio("Fused")

    [rendered_file] = server.directory.glob("gradio/*/*/<b>a-fused.mp4")
    rendered_file.unlink()
    tab.video_download_button.click()
    expect(tab.status).to_contain_text("has expired")
    expect(tab.render_button).to_be_enabled()

    tab.upload_files(1, write_images(tmp_path, still=create_frames()[1][0]))
    tab.click_button("Keep it")
    expect(tab.prompt).to_have_text("<b>a.mp4 is a video, but still.png is not; expected 2 videos or 2 images")


def test_cancel_replacing_a_file_and_closing_the_tab_stop_the_render(page, browser, server, tmp_path):
    paths = write_clips(tmp_path, frame_count=600)  # Throttled, this render outlasts the tests' timeout.
    tab = VideoTab(page, server.url, NIGHT)
    tab.upload_files(0, paths)
    expect(tab.time).to_have_text("0.00 / 60.00 s")
    other_page = browser.new_page()
    other_tab = VideoTab(other_page, server.url, NIGHT)
    expect(other_tab.command).to_contain_text("fusion/examples/")  # Another page does not see the upload.
    other_tab.upload_files(0, paths)
    with server.throttle_renders():
        for each in tab, other_tab:
            expect(each.time).to_have_text("0.00 / 60.00 s")
            each.start_render()
        assert server.count_renders() == 2
        tab.scrubber.fill("1")
        expect(tab.time).to_have_text("59.90 / 60.00 s")

        tab.click_button("Cancel")
        expect(tab.status).to_have_text("Cancelled.")
        tab.wait_until(lambda: server.count_renders() == 1, "Cancel")
        status = other_tab.status.inner_text()
        expect(other_tab.status).not_to_have_text(status)
        expect(other_tab.status).to_contain_text("Rendering: ")
        other_page.close()
        tab.wait_until(lambda: server.count_renders() == 0, "the end of the closed tab's render")

        tab.start_render()
        tab.upload_files(0, write_clips(tmp_path))
        expect(tab.time).to_have_text("0.00 / 1.00 s")
        tab.wait_until(lambda: server.count_renders() == 0, "the end of the replaced files' render")
    expect(tab.render_button).to_be_enabled()
    expect(tab.root.get_by_role("radio", name="Video")).to_be_disabled()


@pytest.mark.parametrize(("task", "name"), [(NIGHT, "Night walk"), (POLARIZATION, "Sidewalk")], ids=["night", "polar"])
def test_example_video_has_an_automatic_offset_of_zero(page, url, task, name):
    tab = VideoTab(page, url, task)
    tab.click_button(name)
    expect(tab.time).to_have_text("0.00 / 3.00 s")
    offset = tab.root.get_by_label("Time offset (s)")
    tab.root.get_by_label("Automatic", exact=True).check()
    expect(offset).not_to_have_value("")
    assert abs(float(offset.input_value())) < 0.05
    assert "--time-offset auto" in tab.command.text_content()
    expect(tab.render_button).to_be_enabled()
