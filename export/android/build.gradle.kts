// The modules name no version, so that an app can include the library with its own plugin.
plugins {
    id("com.android.application") version "8.7.3" apply false
    id("com.android.library") version "8.7.3" apply false
}
