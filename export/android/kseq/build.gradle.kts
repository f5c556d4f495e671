plugins { id("com.android.library") }

android {
    namespace = "kseq"
    compileSdk = 35
    defaultConfig { minSdk = 26 } // For java.time.
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }
}

dependencies {
    // The Interpreter of LiteRT 2 takes no delegates. An app that needs none may ask for 2.1 or later.
    api("com.google.ai.edge.litert:litert:1.4.2")
}
